"""The statistics of the area estimates, on simulated fleets."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from carcensus import census
from carcensus.catalogs.fleets import fleet_prior
from tests.analysis.toy_fleet import CATALOG, classified
from tests.survey.simulated import write_survey

PRIOR = fleet_prior(CATALOG, "us", 2024)
IS_FORD = (CATALOG.table.make == "Ford").to_numpy(bool)


def census_of(folder, classes, *, per_site=1, signal=None, **options):
    """`classes` is (areas, vehicles). Without a `signal`, the classifier is perfect."""
    n_areas, n_sites = len(classes), classes.shape[1] // per_site
    lon, lat = np.meshgrid(np.arange(n_areas) + 0.5, np.linspace(0.1, 0.9, n_sites), indexing="ij")
    seen = classified(classes.ravel(), signal=signal) if signal else {"class_index": classes.ravel()}
    cars = {"image": np.arange(classes.size) // per_site, **seen}
    images = {"lat": lat.ravel(), "lon": lon.ravel()}
    survey = write_survey(folder, images, cars, catalog=CATALOG, fleet="us", embeddings=None)
    strips = [shapely.box(west, 0, west + 1, 1) for west in range(n_areas)]
    return census(
        survey, areas=gpd.GeoDataFrame({"area": range(n_areas)}, geometry=strips, crs=4326), **options
    )


def draw(mixes, count, seed=0):
    random = np.random.default_rng(seed)
    return np.array([random.choice(len(mix), count, p=mix / mix.sum()) for mix in mixes])


def test_a_doubled_make_is_recovered_where_one_prior_flattens_it(tmp_path):
    share = PRIOR[IS_FORD].sum()
    doubled = PRIOR * np.where(IS_FORD, 2, (1 - 2 * share) / (1 - share))
    classes = draw([PRIOR, PRIOR, doubled], 3000)
    truth = IS_FORD[classes].mean(axis=1)
    fitted, plain = (
        census_of(tmp_path / recipe, classes, signal=2, recipe=recipe).share_make_ford
        for recipe in ("default", "paper")
    )
    assert fitted[2] / fitted[0] == pytest.approx(truth[2] / truth[0], rel=0.08)
    assert plain[2] / plain[0] < 0.8 * truth[2] / truth[0]


def test_a_few_unclear_cars_take_the_surveys_mix(tmp_path):
    table = census_of(tmp_path / "survey", draw([PRIOR] * 100, 3), signal=0.5)
    assert table.share_make_ford.std() < 0.1 * table.share_make_ford.mean() + 0.03


def test_intervals_cover_the_truth_despite_a_weak_classifier(tmp_path):
    makes = np.exp(np.random.default_rng(1).normal(0, 0.4, (180, 6)))
    mixes = PRIOR * makes[:, CATALOG.codes["make"]]
    mixes /= mixes.sum(axis=1, keepdims=True)
    table = census_of(tmp_path / "survey", draw(mixes, 90), per_site=3, signal=2.5)
    truths = {"share_make_ford": IS_FORD, "share_make_tesla": CATALOG.table.make == "Tesla"}
    for name, values in (truths | {"mean_price_usd": CATALOG.resale_usd(2024)}).items():
        truth = pd.Series(mixes @ np.asarray(values, float))
        assert truth.between(table[f"{name}_low"], table[f"{name}_high"]).mean() >= 0.92, name


def test_the_interval_is_that_of_resampling_sites(tmp_path):
    sites = draw([PRIOR], 150)[0]
    row = census_of(tmp_path / "survey", sites.repeat(4)[None], per_site=4).iloc[0]  # a site's cars are alike
    resampled = np.random.default_rng(0).choice(sites, (4000, len(sites)))
    for name, values in {"mean_mpg": CATALOG.table.mpg.to_numpy(), "share_make_ford": IS_FORD}.items():
        low, high = np.quantile(values[resampled].mean(axis=1), [0.025, 0.975])
        assert row[f"{name}_high"] - row[f"{name}_low"] == pytest.approx(high - low, rel=0.06)
