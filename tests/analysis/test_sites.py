"""Repeat sightings manufacture segregation unless they are merged. The street is simulated."""

import numpy as np
import pytest

from carcensus import InputError, census, segregation
from carcensus.analysis.sites import site_values
from carcensus.catalogs.catalog import Catalog
from tests.analysis.toy_fleet import CATALOG
from tests.survey.simulated import write_survey
from tests.survey.street import drive, looks, position

N_POINTS = 1500
PRICES = CATALOG.resale_usd(2024)


def street(folder, classes, catalog=CATALOG):
    images, cars = drive(len(classes) // 3)
    cars["class_index"] = classes[cars.vehicle]
    return write_survey(folder / "survey", images, cars, catalog=catalog, embeddings=looks(cars.vehicle))


def test_cars_seen_three_times_are_counted_once_and_show_no_segregation(tmp_path):
    survey = street(tmp_path, np.random.default_rng(0).integers(len(CATALOG), size=3 * N_POINTS))
    assert census(survey).n_vehicles.sum() == pytest.approx(3 * N_POINTS, rel=0.05)
    assert abs(segregation(survey).moran_i) < 0.05
    assert segregation(survey, weights="paper").moran_i > 0.3


def test_a_planted_cluster_is_found(tmp_path):
    classes = np.random.default_rng(0).integers(len(CATALOG), size=900)
    classes[300:390] = np.argsort(PRICES)[-3:].repeat(30)
    result = segregation(street(tmp_path, classes))
    hot = result.hot_spots.lat[result.hot_spots.label == "hot"]
    assert result.moran_i > 0.3
    assert result.p_value < 0.01
    assert len(hot) > 20
    assert position(0, 2400)[0] < hot.min() < hot.max() < position(0, 3350)[0]


def test_one_supercar_does_not_hide_a_cluster(tmp_path):
    table = CATALOG.table.assign(
        price_new_usd=CATALOG.table.price_new_usd.mask(CATALOG.table.index == 0, 1e7)
    )
    classes = np.random.default_rng(0).integers(1, len(CATALOG), size=900)
    classes[300:390], classes[700] = np.argsort(PRICES)[-3:].repeat(30), 0
    result = segregation(street(tmp_path, classes, Catalog.from_table(table)))
    assert result.moran_i > 0.3
    assert result.n_hot > 20


def test_values_leave_out_what_is_unplaced_or_unknown(tmp_path):
    images = {"lat": [50.0, 50.1, np.nan], "lon": [10.0, 10.1, np.nan], "taken_at": "2024-06-01"}
    cars = {"image": range(3), "class_index": 3, "named": [True, False, True], "p_car": 0.5}
    survey = write_survey(tmp_path / "survey", images, cars, catalog=CATALOG)
    assert site_values(survey, "price").to_numpy() == pytest.approx(np.array([[50, 10, PRICES[3], 0.5]]))
    assert site_values(survey, "share_colour_white").value.tolist() == [1, 1]
    with pytest.raises(InputError, match="share_make_ford"):
        site_values(survey, "share_make_frod")
