import numpy as np
import pandas as pd
import pytest

import carcensus
from carcensus import geo
from carcensus.errors import InputError
from carcensus.video.options import VideoOptions
from tests.survey.standin import StandIn
from tests.video.simulated import write_frames

METRES = [0, 10, 20, 20, 20, 20, 20, 30, 40, 50]
"""Each second of a drive north, with a red light."""


class Models(StandIn):
    workers = 1

    def load(self):
        pass


def write_gpx(path, metres=METRES):
    lat, _ = geo.moved(48, 7, 0, np.array(metres))
    point = '<trkpt lat="{}" lon="7"><time>2024-05-01T12:00:{:02}Z</time></trkpt>'
    points = "".join(point.format(each, second) for second, each in enumerate(lat))
    path.write_text(f"<gpx><trk><trkseg>{points}</trkseg></trk></gpx>")
    return path


def scan(video, **options):
    if not video.exists():
        write_frames(video, ((t, np.full((48, 64, 3), 101, np.uint8)) for t in np.arange(0, 9, 0.1)))
    output = video.with_name("survey")
    return carcensus.scan([video], output, video=VideoOptions(**options), make_recogniser=Models).survey


def test_frames_are_taken_by_distance_and_a_scan_resumes(tmp_path):
    video, options = tmp_path / "car_20240501_140000.mp4", {"timezone": "Europe/Paris", "spacing_m": 12}
    options["gpx"] = write_gpx(tmp_path / "day.gpx")
    assert scan(video, first_s=3, **options).count("images") == 2
    images = scan(video, **options).read("images")
    assert geo.distance_m(48, 7, images["lat"], images["lon"]) == pytest.approx([0, 12, 24, 36, 48], abs=1.1)
    assert images["taken_at"].iloc[2].floor("s") == pd.Timestamp("2024-05-01 14:00:06")
    assert set(zip(images["media"], images["heading_deg"], strict=True)) == {("dashcam", 0)}
    assert scan(video, **options).read("images").equals(images)


def test_a_track_beside_the_video_and_as_long_needs_no_clock(tmp_path):
    write_gpx(tmp_path / "drive.gpx")
    assert scan(tmp_path / "drive.mp4", spacing_m=12).count("images") == 5


@pytest.mark.parametrize(("options", "fix"), [({}, "--timezone"), ({"timezone": "UTC"}, "--gpx-offset-s")])
def test_clocks_that_do_not_meet_are_explained(tmp_path, options, fix):
    with pytest.raises(InputError, match=fix):
        scan(tmp_path / "car_20240501_140000.mp4", gpx=write_gpx(tmp_path / "day.gpx"), **options)
