import numpy as np
import pytest
from PIL import Image

import carcensus
from carcensus import geo
from carcensus.errors import InputError
from carcensus.imagery.geometry import locate
from carcensus.imagery.inputs import read_bytes
from carcensus.imagery.photos import load_frame
from carcensus.workflows import demo
from carcensus.workflows.drawn.shapes import BODIES
from tests.survey.simulated import write_survey


def test_the_truth_agrees_with_the_photos_own_tags(street):
    assert (len(street.photos), len(street.cars), street.cars.vehicle.nunique()) == (22, 66, 60)
    for path, cars in street.cars.groupby("path"):
        frame = load_frame(read_bytes(path))
        heights_m = [max(z for _, z in BODIES[body].outline) for body in cars.body]
        azimuth_deg, distance_m = locate(frame, cars[["x1", "y1", "x2", "y2"]].to_numpy(), heights_m)
        camera = frame.capture
        lat, lon = geo.moved(camera.lat, camera.lon, camera.heading_deg + azimuth_deg, distance_m)
        assert np.max(geo.distance_m(lat, lon, cars.lat, cars.lon)) < 3


def test_the_demo_finds_what_it_drew_and_can_run_again(street, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "draw_street", lambda folder: street)  # drawn once for all tests
    result = carcensus.demo(tmp_path / "demo")
    cars = result.cars
    assert cars.found.mean() >= 0.95
    assert (cars.found_colour == cars.colour).mean() >= 0.85
    assert (cars.found_body == cars.body).mean() >= 0.5
    counts = result.study.census.n_vehicles
    assert counts.sum() == pytest.approx(60, abs=4)
    assert counts.nlargest(4).min() >= 10  # a block of 15 may reach into a second cell
    assert "drawn, not photographed" in str(result) and "carcensus run" in str(result)
    assert demo.CREDIT in result.study.report.read_text(encoding="utf-8")
    assert Image.open(result.picture).width > 1900

    again = carcensus.demo(tmp_path / "demo")
    assert (again.study.ledger.examined, str(again)) == (0, str(result))


def test_drawn_cars_never_join_a_real_survey(tmp_path):
    write_survey(tmp_path / "mine", {"lat": [1.0], "lon": [2.0]}, {"image": [0]})
    with pytest.raises(InputError, match="survey of your own"):
        carcensus.demo(tmp_path / "mine")
