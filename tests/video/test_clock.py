from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.errors import InputError
from carcensus.video import clock
from carcensus.video.options import VideoOptions

TWO = datetime(2024, 5, 1, 14, 0, 5)


@pytest.mark.parametrize(
    ("path", "camera", "start"),
    [
        ("/v/cam1_20240501_140005.mp4", "cam1", TWO),
        ("/v/High St 2024-05-01 14.00.05.mkv", "High St", TWO),
        ("/v/ch02_20240501140005_20240501141505.mp4", "ch02", TWO),
        ("/v/2024-05-01T14-00-05Z_gate.mp4", "gate", TWO.replace(tzinfo=UTC)),
        ("/north/2024-05-01/2024_0501_140005_001.MP4", "north", TWO),
        ("/v/Movie 2024-05-01 at 2.00.05 PM.mov", "Movie", TWO),
        ("/v/gate_20240501_1400.mp4", "gate", TWO.replace(second=0)),
        ("/v/GX010042.MP4", "GX010042", None),
        ("/v/gate_01-05-2024_140005.mp4", "gate_01-05-2024_140005", None),
    ],
)
def test_camera_and_start_in_a_name(path, camera, start):
    assert (clock.camera_in_name(path), clock.time_in_name(path)) == (camera, start)


@given(st.datetimes(datetime(1990, 1, 1), datetime(2099, 1, 1)), st.sampled_from(["", "-", "_", "."]))
def test_any_year_first_stamp_is_read_back(moment, mark):
    name = f"cam7_{moment:%Y{mark}%m{mark}%d_%H{mark}%M{mark}%S}.mp4"
    assert (clock.camera_in_name(name), clock.time_in_name(name)) == ("cam7", moment.replace(microsecond=0))


def test_metadata_times():
    assert clock.time_in_metadata({"creation_time": "2024-05-01T14:00:05.000000Z"}) == TWO.replace(tzinfo=UTC)
    assert clock.time_in_metadata({"creation_time": "1970-01-01T00:00:00.000000Z"}) is None
    assert clock.time_in_metadata({"creation_time": "yesterday"}) is None


def test_real_seconds_pass_when_the_clocks_change():
    before = datetime(2024, 3, 31, 0, 59, tzinfo=ZoneInfo("Europe/London"))
    assert clock.later(before, 120).strftime("%H:%M") == "02:01"


@pytest.mark.parametrize(
    "option",
    [
        {"start": "1/5/24"},
        {"timezone": "Mars"},
        {"spacing_m": 0},
        {"frames_per_s": 1},
        {"first_s": float("nan")},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        VideoOptions(**option)
