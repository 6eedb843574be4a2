"""A survey of format 1, which every later release must open. Never make the fixture again.

It was scanned with the `base` pack and 39 classes from three drawn photos (two of them show the same three
cars), a copy, an empty file, a document and four seconds of a drawn still, and has one label.
"""

import shutil
from pathlib import Path

import pytest

import carcensus
from carcensus.survey.labels import read_labels
from carcensus.survey.ledger import ledger
from tests.survey.standin import content

FIXTURE = Path(__file__).parents[1] / "fixtures" / "survey-format-1"


@pytest.fixture
def survey(tmp_path):
    return carcensus.Survey(shutil.copytree(FIXTURE, tmp_path / "survey"))


def test_its_rows_and_answers_are_read(survey):
    counts = ledger(survey)
    assert (counts.inputs, counts.ok, counts.failed, counts.duplicate, counts.skipped) == (7, 4, 1, 1, 1)
    assert (counts.videos, counts.sightings, survey.count("tracks"), len(read_labels(survey))) == (
        1,
        12,
        6,
        1,
    )
    pickup = carcensus.export(survey, "cars", fleet="flat").set_index("car_id").loc["44118b1900fb4099-2"]
    assert pickup[["path", "model", "colour"]].tolist() == ["drawn/street-3.jpg", "F-150", "blue"]
    assert (pickup.lat, pickup.x1) == pytest.approx((39.850, 359.3203), abs=1e-3)
    assert carcensus.export(survey, "vehicles").n_sightings.sum() == 12


def test_it_can_be_counted_reported_and_merged(survey, tmp_path):
    assert carcensus.census(survey).n_vehicles.sum() >= 5
    carcensus.report(survey, output=tmp_path / "report.html")
    assert "Drawn by carcensus" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert content(carcensus.merge(survey, tmp_path / "merged")) == content(survey)
