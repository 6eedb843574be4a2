import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from carcensus import InputError, validate
from carcensus.analysis.results import load_results
from tests.analysis.toy_fleet import CATALOG, classified
from tests.survey.simulated import write_survey

ZIPS = gpd.GeoDataFrame(
    {"area": [f"0210{i}" for i in range(8)]},
    geometry=[shapely.box(i, 0, i + 1, 1) for i in range(8)],
    crs=4326,
)


def town(folder, signal):
    """Eight zips of 300 cars, each with its own mix, which is nothing like the fleet prior."""
    random = np.random.default_rng(0)
    mixes = random.dirichlet(np.arange(1, 7), 8)[:, CATALOG.codes["make"]] / 6
    classes = np.concatenate([random.choice(len(CATALOG), 300, p=mix) for mix in mixes])
    zips = np.arange(8).repeat(300)
    images = {"lon": zips + 0.5, "lat": np.tile(np.linspace(0.1, 0.9, 300), 8)}
    cars = {"image": range(len(zips)), **classified(classes, signal=signal)}
    registered = pd.DataFrame(
        {"zip": 2100 + zips, "make": CATALOG.table.make.to_numpy()[classes], "count": 1}
    )
    return write_survey(folder / "survey", images, cars, catalog=CATALOG, embeddings=None), registered


def test_a_good_classifier_agrees_with_or_without_the_prior(tmp_path):
    survey, registered = town(tmp_path, signal=4)
    result = validate(survey, registered, areas=ZIPS, output=tmp_path / "makes.csv")
    assert (result.n_areas, result.share_withheld, result.makes.make[0]) == (8, 0, "Tesla")
    assert min(result.makes.r.min(), result.makes.r_flat.min(), result.overall_r, result.overall_r_flat) > 0.9
    assert result.prior_r < 0
    assert load_results(survey)["validate"]["overall_r"] == result.overall_r
    assert len(pd.read_csv(tmp_path / "makes.csv")) == 6


def test_an_area_of_passing_traffic_stands_out(tmp_path):
    survey, registered = town(tmp_path, signal=4)
    registered.loc[registered.zip == 2103, "make"] = "Toyota"
    areas = validate(survey, registered, areas=ZIPS).areas
    assert areas.loc[0, ["area", "n_detected", "n_registered"]].tolist() == ["02103", 300, 300]
    assert areas.mismatch[0] > 0.7 > 0.1 > areas.mismatch[1]
    with pytest.raises(InputError, match="no area has 10"):
        validate(survey, registered, areas=ZIPS, parked=True)  # one sighting each cannot show it


def test_a_prior_drawn_from_the_registrations_flatters_a_blind_classifier(tmp_path):
    survey, registered = town(tmp_path, signal=0.01)
    registered.to_csv(tmp_path / "registered.csv", index=False)
    result = validate(survey, registered, areas=ZIPS, fleet=tmp_path / "registered.csv")
    assert min(result.overall_r, result.prior_r) > 0.95
    assert not result.overall_r_flat > 0.9
    assert result.makes.r.mean() < 0.5
    with pytest.raises(InputError, match="no area has 10"):
        validate(survey, registered[:5], areas=ZIPS)


def test_command_without_areas_compares_the_overall_mix(tmp_path, cli):
    survey, registered = town(tmp_path, signal=4)
    registered.to_csv(tmp_path / "registered.csv", index=False)
    result = json.loads(cli("validate", survey.location, tmp_path / "registered.csv", "--json").stdout)
    assert result["overall_r"] > 0.95
    assert (result["n_areas"], result["makes"][0]["r"]) == (0, None)
