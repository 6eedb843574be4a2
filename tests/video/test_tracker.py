from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import carcensus
from carcensus.survey.tracks import connect_footage, track_summary
from carcensus.video.following import Motion
from carcensus.video.matching import Pyramid
from carcensus.vision.detections import Detections
from tests.video.simulated import KnownBoxes, Scene, Staged, drawn_background, drawn_car, write_frames


@pytest.mark.parametrize(
    ("view", "frames_per_s", "duration_s", "noise"),
    # The short clip has a flawless detector: docs/video.md says what a missed detection can cost.
    [("roadside", 2, 16, 1), ("roadside", 10, 20, 1), ("bridge", 5, 16, 1), ("roadside", 60, 5, 0)],
)
def test_simulated_traffic_is_counted_and_keeps_its_identity(
    tmp_path, monkeypatch, view, frames_per_s, duration_s, noise
):
    scene = Scene(view, duration_s, seed=3)
    path = write_frames(tmp_path / "a.mp4", scene.frames(frames_per_s))
    models = KnownBoxes(lambda _, time_s: scene.truth(time_s), monkeypatch, noise=noise)
    survey = models.scan([path], tmp_path / "survey")

    totals = carcensus.count(survey, line=scene.line).table.set_index("direction")["total"]
    directions = ["right", "left"] if view == "roadside" else ["down", "up"]
    assert tuple(totals[directions]) == scene.crossings(duration_s - max(1 / frames_per_s, 0.1))
    with connect_footage(survey) as connection:
        assert scene.idf1(connection.table("positions").df(), np.arange(0, duration_s - 1)) >= 0.9


def test_a_parked_car_stays_one_vehicle_when_hidden_and_when_the_light_changes(tmp_path, monkeypatch):
    stage = Staged(
        lambda time_s: {} if 6 <= time_s < 100 else {0: 300}, light=lambda time_s: 1 - time_s / 200
    )
    path = write_frames(tmp_path / "a.mp4", stage.frames([*np.arange(0, 8, 0.5), *range(8, 110, 4)]))
    models = KnownBoxes(stage.truth, monkeypatch)
    (vehicle,) = track_summary(models.scan([path], tmp_path / "survey")).itertuples()
    assert (vehicle.parked, vehicle.first_s, vehicle.last_s) == (True, 0, 108)
    assert len(models.detected) <= 4
    assert models.described == 1


def test_a_car_that_passes_between_two_key_frames_is_caught(tmp_path, monkeypatch):
    stage = Staged(lambda time_s: {0: 1000 * (time_s - 1.2)})
    path = write_frames(tmp_path / "a.mp4", stage.frames(np.arange(0, 3, 0.1)))
    survey = KnownBoxes(stage.truth, monkeypatch, noise=0).scan([path], tmp_path / "survey")
    (crossing,) = carcensus.count(survey, line=(320, 0, 320, 360)).crossings.itertuples()
    assert (crossing.direction, crossing.time_s) == ("right", pytest.approx(1.52, abs=0.03))


def tracks_with(spoil, tmp_path, monkeypatch):
    """The tracks of one passing car, when the detector's answers go through `spoil`."""
    stage = Staged(lambda time_s: {0: 100 * time_s + 90})
    path = write_frames(tmp_path / "a.mp4", stage.frames(np.arange(0, 4.5, 0.2)))
    models = KnownBoxes(stage.truth, monkeypatch, noise=0)
    detect = models.detect
    models.detect = lambda frame: spoil(detect(frame))
    return track_summary(models.scan([path], tmp_path / "survey"))


@pytest.mark.parametrize(("p_car", "expected"), [(0.35, 1), (0.2, 0)])
def test_weak_detections_of_a_moving_thing_add_up_but_faint_ones_do_not(
    tmp_path, monkeypatch, p_car, expected
):
    def weakened(found):
        return replace(found, p_car=np.full_like(found.p_car, p_car))

    assert len(tracks_with(weakened, tmp_path, monkeypatch)) == expected


def test_a_box_on_part_of_a_vehicle_is_not_another_vehicle(tmp_path, monkeypatch):
    def with_part(found):
        part = replace(found, boxes=found.boxes + np.float32([-10, 20, -100, -10]), p_car=0.8 * found.p_car)
        return Detections.concatenate([found, part])

    assert len(tracks_with(with_part, tmp_path, monkeypatch)) == 1


@given(st.integers(-100, 100), st.integers(-60, 60), st.floats(0.6, 1))
def test_a_patch_is_found_again_to_a_pixel_or_two_in_other_light(dx, dy, light):
    def picture(x, y):
        pixels, car = drawn_background(), drawn_car(np.random.default_rng(0))
        np.copyto(pixels[y : y + 80, x : x + 160], car[..., :3], where=car[..., 3:] > 0)
        return pixels

    box = (240.0, 140.0, 400.0, 220.0)
    patch = Pyramid(picture(240, 140)).patch(box)
    score, found = Pyramid(cv2.convertScaleAbs(picture(240 + dx, 140 + dy), alpha=light)).match(
        patch, box, 1.5
    )
    assert score > 0.6
    assert found == pytest.approx(np.add(box, (dx, dy) * 2), abs=2.5)


@given(st.floats(-3, 3), st.floats(-8, 8), st.floats(-1, 1))
def test_steady_driving_is_predicted_through_perspective(sideways, away, ahead_s):
    def box(time_s):
        return (
            (np.array([1, 2, 3, 4]) + np.array([1, 0, 1, 0]) * sideways * time_s) * 900 / (25 + away * time_s)
        )

    motion = Motion.along([-0.4, 0], [box(-0.4), box(0)])
    assert motion.at(ahead_s) == pytest.approx(box(0 if motion.standing else ahead_s), abs=1e-6)
