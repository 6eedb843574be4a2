import json
import os
import shutil
from functools import partial

import duckdb
import fsspec
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from carcensus.errors import InputError, ServiceError
from carcensus.imagery.frame import Capture
from carcensus.imagery.inputs import Input
from carcensus.survey.store import Survey
from carcensus.video.options import VideoOptions
from tests.survey import standin
from tests.survey.standin import StandIn, content, paint, paint_folder, quick_scan


@pytest.fixture
def photos(tmp_path):
    return paint_folder(tmp_path / "photos", range(8))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "survey"


def no_models(**_):
    raise AssertionError("the models were loaded")


def statuses(survey):
    images = survey.read("images")
    return dict(zip(images["path"].str.rpartition("/")[2], images["status"], strict=True))


def add_trouble(photos):
    shutil.copy(photos / "00003.png", photos / "copy.png")
    (photos / "cut.png").write_bytes((photos / "00001.png").read_bytes()[:50])
    (photos / "empty.jpg").touch()
    (photos / "notes.docx").write_text("field notes")


def test_every_input_gets_one_row(photos, out):
    add_trouble(photos)
    summary = quick_scan(photos, out)
    assert (summary.inputs, summary.ok, summary.failed, summary.duplicate, summary.skipped) == (
        12,
        8,
        2,
        1,
        1,
    )
    assert (summary.sightings, summary.unplaced) == (12, 8)
    assert summary.failures["the file is empty"] == 1
    assert "8 photos unplaced" in str(summary)
    assert json.loads(json.dumps(summary.to_dict()))["ok"] == 8
    assert statuses(summary.survey)["copy.png"] == "duplicate"
    assert len(duckdb.read_parquet(f"{out}/cars/*.parquet")) == len(pd.read_parquet(out / "cars")) == 12


def test_with_nothing_to_do_no_model_loads_and_nothing_changes(photos, out):
    add_trouble(photos)
    version = quick_scan(photos, out).survey.version
    again = quick_scan([photos, photos / "00001.png"], out, make_recogniser=no_models)
    assert (again.examined, again.survey.version) == (0, version)


def test_new_files_are_added_and_deleted_ones_stay(photos, out):
    quick_scan(photos, out)
    (photos / "00001.png").unlink()
    summary = quick_scan(paint_folder(photos, [9, 10]), out)
    assert (summary.examined, summary.ok, summary.sightings) == (2, 10, 15)


def test_a_moved_folder_keeps_its_ids_and_needs_no_models(photos, out, tmp_path):
    add_trouble(photos)
    before = quick_scan(photos, out)
    cars, was = before.survey.arrow("cars"), statuses(before.survey)
    shutil.copytree(photos, tmp_path / "moved", copy_function=shutil.copy)
    shutil.rmtree(photos)
    after = quick_scan(tmp_path / "moved", out, make_recogniser=no_models)
    assert (after.moved, after.inputs, statuses(after.survey)) == (12, 12, was)
    assert after.survey.arrow("cars") == cars
    assert after.survey.read("images")["path"].str.contains("/moved/").all()
    assert quick_scan(tmp_path / "moved", out).examined == 0


def test_a_touched_file_is_not_scanned_again(photos, out):
    quick_scan(photos, out)
    os.utime(photos / "00002.png", (1e9, 1e9))
    assert quick_scan(photos, out, make_recogniser=no_models).examined == 0


def test_changed_and_repaired_files_give_what_a_fresh_scan_would(photos, out, tmp_path):
    add_trouble(photos)
    quick_scan(photos, out)
    paint(photos / "00003.png", 21)  # its copy is now the only one
    paint(photos / "cut.png", 22)
    summary = quick_scan(photos, out)
    assert (summary.examined, summary.duplicate, summary.failed) == (3, 0, 1)
    assert content(summary.survey) == content(quick_scan(photos, tmp_path / "fresh").survey)
    assert len(pd.read_parquet(out / "cars")) == summary.sightings == 15


@settings(max_examples=10)
@given(
    st.lists(st.dictionaries(st.sampled_from("abcd"), st.integers(1, 4), min_size=1), min_size=2, max_size=3)
)
def test_after_any_edits_each_file_has_one_row_and_each_content_one_scan(tmp_path_factory, states):
    photos, out = tmp_path_factory.mktemp("photos"), tmp_path_factory.mktemp("survey")
    for moment, state in enumerate(states):
        shutil.rmtree(photos)
        for name, number in state.items():
            os.utime(paint(photos / f"{name}.png", number), (moment, moment))
        survey = quick_scan(photos, out).survey
    images, cars = survey.read("images").set_index("path"), survey.read("cars")
    scanned = images["image_id"][images["status"] == "ok"]
    assert images.index.is_unique and scanned.is_unique and cars["car_id"].is_unique
    assert cars["image_id"].isin(scanned).all()
    for name, number in state.items():
        assert (cars["image_id"] == images["image_id"][f"{photos}/{name}.png"]).sum() == number % 4


def test_a_later_manifest_places_photos_without_models(photos, out, tmp_path):
    quick_scan(photos, out)
    manifest = tmp_path / "list.csv"
    manifest.write_text("path,N,E\nphotos/00001.png,55.7,13.2\nphotos/absent.png,55.8,13.3\n")
    options = {"columns": {"lat": "N", "lon": "E"}, "make_recogniser": no_models}
    summary = quick_scan(manifest, out, **options)
    assert (summary.unplaced, summary.failures) == (7, {"the file does not exist": 1})
    assert quick_scan(photos, out).unplaced == 7
    paint(photos / "absent.png", 30)
    summary = quick_scan(manifest, out, columns=options["columns"])
    assert (summary.ok, summary.failed, summary.unplaced) == (9, 0, 7)


def test_a_stream_of_urls_is_read_once(photos, out):
    store = fsspec.filesystem("memory")
    store.pipe({f"{photos}/{file.name}": file.read_bytes() for file in photos.iterdir()})
    inputs = [Input(f"memory://{file}", capture=Capture(lat=1, lon=2)) for file in photos.iterdir()]
    assert quick_scan(iter(inputs), out).unplaced == 0
    store.rm(str(photos), recursive=True)
    assert quick_scan(iter(inputs), out).ok == 8


def test_the_survey_may_lie_among_the_photos(photos):
    quick_scan(photos, photos / "survey")
    paint(photos / "survey" / "chart.png", 99)
    assert quick_scan(photos, photos / "survey").inputs == 8


def test_odd_file_names_are_scanned_and_resumed(photos, out):
    for number, name in enumerate([os.fsdecode(b"caf\xe9.png"), "a\nb [1] *.png", "=1+1 車.png"], 20):
        paint(photos / name, number)
    assert quick_scan(photos, out).ok == 11
    assert quick_scan(photos, out).examined == 0


def test_a_photo_that_upsets_the_models_fails_alone(photos, out):
    paint(photos / "odd.png", 1, blue=standin.UPSETTING)
    assert quick_scan(photos, out).failures == {"could not be analysed": 1}


def test_a_failed_download_stops_the_scan_and_blames_no_photo(photos, out):
    paint(photos / "00005.png", 5, blue=standin.NEEDING_A_DOWNLOAD)
    with pytest.raises(ServiceError):
        quick_scan(photos, out)
    assert Survey(out).read("images")["status"].tolist() == ["ok"] * 5


def test_broken_models_stop_the_scan_and_blame_no_photo(photos, out):
    class Broken(StandIn):
        def look(self, frame, *, cropped=False):
            raise RuntimeError("the network is corrupt")

    with pytest.raises(RuntimeError):
        quick_scan(photos, out, make_recogniser=Broken)
    assert Survey(out).count("images") == 0


def test_a_pilot_takes_an_even_sample_and_estimates_the_rest(photos, out):
    pilot = quick_scan(photos, out, limit=4, make_recogniser=partial(StandIn, delay_s=0.002))
    assert list(statuses(pilot.survey)) == ["00000.png", "00002.png", "00004.png", "00006.png"]
    assert pilot.estimate.photos == 4 and pilot.estimate.seconds > 0 and pilot.estimate.disk_bytes > 0
    assert "4 photos are left" in str(pilot)
    rest = quick_scan(photos, out)
    assert (rest.examined, rest.ok, rest.estimate) == (4, 8, None)


def test_the_default_quality_is_the_pack_s(photos, out):
    assert quick_scan(photos, out, model="best-only", limit=1).survey.meta["settings"]["quality"] == "best"
    assert quick_scan(photos, out).ok == 8


def test_a_resumed_scan_keeps_the_survey_s_settings(photos, out):
    quick_scan(photos, out, quality="best", cropped=True, fleet="us")
    summary = quick_scan(paint_folder(photos, [12]), out)
    assert (summary.sightings, summary.survey.fleet) == (9, "us")
    assert quick_scan(photos, out, fleet="europe").survey.fleet == Survey(out).fleet == "europe"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quality": "best"}, "scanned with --quality fast"),
        ({"cropped": True}, "without --cropped"),
        ({"model": "base"}, "other models"),
        ({"catalog": "other.csv"}, "carcensus merge .* --catalog"),
        ({"fleet": "mars"}, "fleet must be"),
        ({"limit": 0}, "at least 1"),
        ({"video": VideoOptions(camera="north")}, "none of the inputs is a video"),
    ],
)
def test_conflicting_options_are_refused(photos, out, monkeypatch, options, message):
    monkeypatch.chdir(photos.parent)
    (photos.parent / "other.csv").write_text("make,model\nMake0,Model0\n")
    version = quick_scan(photos, out).survey.version
    with pytest.raises(InputError, match=message):
        quick_scan(photos, out, **options)
    assert Survey(out).version == version


def test_mistakes_are_refused_before_anything_is_made(photos, out, tmp_path):
    (tmp_path / "bare").mkdir()
    for inputs, output, message in [
        (photos, tmp_path, "is not empty"),
        (photos, paint_folder(tmp_path / "holiday", [1]), "is not empty"),
        (photos, photos / "00001.png", "is a file"),
        (tmp_path / "absent", out, "does not exist"),
        (tmp_path / "bare", out, "nothing to scan"),
    ]:
        with pytest.raises(InputError, match=message):
            quick_scan(inputs, output, make_recogniser=no_models)
    assert not list(tmp_path.rglob("survey.json"))
