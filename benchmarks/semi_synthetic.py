"""Semi-synthetic: how much of the link from makes to income survives sampling and the real classifier.

Each Stanford dev photo is shrunk to street-96 and scanned once. Each California zip is then filled by drawing
those sightings to its registered mix of makes, with merging off. Makes with no photo and withheld makes are
one pool, drawn from the photos of makes that the register hardly names. The photos are real and the streets
are not: they are of cars up to 2012, well lit and whole, so real streets will lose more.

    python -m benchmarks.semi_synthetic [--quality fast]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

import carcensus
from benchmarks import datasets
from benchmarks.search_quality import rescored
from carcensus.analysis.area_model import AreaModel
from carcensus.analysis.measures import column_name
from carcensus.analysis.scoring import evaluate
from carcensus.analysis.truth import join_truth
from carcensus.catalogs.names import match_makes
from carcensus.vision.networks.hub import digest
from carcensus.vision.recogniser import QUALITIES, Recogniser

CARS_A_ZIP = (100, 1000)
POOL, MIN_REGISTERED = "share_pooled", 1000
PLANTED_MAKES, PLANTED_CARS = 8, 20_000
SEEN = ["p_car", "kind", "named", "quality", "size_px", "top_classes", "top_p", "rest_p", "colour_p"]


def scanned_photos(given: argparse.Namespace, output: Path) -> tuple[carcensus.Survey, np.ndarray]:
    """The street-96 crops, embedded once, and for each sighting the census column of its true make."""
    labels, recogniser = (
        datasets.dev_crops("street-96", given.data, given.work),
        Recogniser(quality=given.quality),
    )
    adapter = digest(recogniser.pack.part(f"{given.quality}_adapter"))[:8]
    survey = rescored(labels.path, given.work / f"street-96-1-{given.quality}-{adapter}", output, recogniser)
    makes = pd.Series(match_makes(survey.catalog, labels.make), labels.path)
    true = makes[survey.read("cars", ["image_id"]).merge(survey.read("images")).path]
    return survey, np.array([column_name("share_make", make) if pd.notna(make) else POOL for make in true])


def with_pool(shares: pd.DataFrame) -> pd.DataFrame:
    return shares.assign(**{POOL: (1 - shares.sum(axis=1)).clip(0)})


def fill(mixes: pd.DataFrame, true: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    """The photos drawn for each row of `mixes`, one row after another, and their true shares."""
    random, make = np.random.default_rng(0), mixes.columns.get_indexer(true)
    chances = mixes.to_numpy()[:, make] / np.bincount(make)[make]
    drawn = [random.choice(len(true), size, p=p / p.sum()) for p, size in zip(chances, sizes, strict=True)]
    shares = [np.bincount(make[rows], minlength=mixes.shape[1]) / len(rows) for rows in drawn]
    return np.concatenate(drawn), pd.DataFrame(shares, mixes.index, mixes.columns)


def detect(
    source: carcensus.Survey, cars: pa.Table, sizes: np.ndarray, recipe: str = "default"
) -> pd.DataFrame:
    """The census of `cars`, cut into areas of these sizes. An area is one frame, in which nothing merges."""
    lon, lat = -120 + np.arange(len(sizes)) / 100, np.full(len(sizes), 37.0)
    ids = pa.array(range(len(sizes))).cast(pa.string())
    images = pa.table({"image_id": ids, "status": ["ok"] * len(sizes), "lat": lat, "lon": lon})
    outlines = shapely.buffer(shapely.points(lon, lat), 0.004)
    with tempfile.TemporaryDirectory() as folder:
        survey = carcensus.Survey.create(folder, catalog=source.catalog, settings={}, provenance={})
        survey.commit(images, cars.append_column("image_id", ids.take(np.arange(len(sizes)).repeat(sizes))))
        areas = gpd.GeoDataFrame({"area": range(len(sizes))}, geometry=outlines, crs=4326)
        return carcensus.census(survey, areas=areas, fleet="us", recipe=recipe)


def planted(mix: pd.Series) -> pd.DataFrame:
    """A plain area, then one for each common make, in which its share is doubled."""
    rows = {"plain": mix}
    for make in mix.drop(POOL).nlargest(PLANTED_MAKES).index:
        rows[make] = mix * (1 - 2 * mix[make]) / (1 - mix[make])
        rows[make][make] = 2 * mix[make]
    return pd.DataFrame(rows).T


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("--quality", default="fast", choices=QUALITIES)
    options.add_argument("--splits", type=int, default=20)
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(*scanned_photos(given, Path(folder)), given.data, given.splits)


def measure(source: carcensus.Survey, true: np.ndarray, data: Path, splits: int) -> None:
    cars, polygons = source.arrow("cars", SEEN), data / "maps" / "california_zcta2010.geojson"
    registered = carcensus.census(data / "tables" / "ca_dmv_2023.csv.gz", areas=polygons)
    income = join_truth(registered, data / "tables" / "zcta_us_B19013_2020_raw.csv").values
    scored = np.isfinite(income) & (registered.n_vehicles > 0)
    registered, income = registered[scored].reset_index(drop=True), income[scored]
    counts = registered.reindex(columns=sorted(set(true))).mul(registered.n_vehicles, axis=0).sum()
    makes = counts.index[counts >= MIN_REGISTERED].tolist()
    mixes, true = with_pool(registered[makes]), np.where(np.isin(true, makes), true, POOL)
    print(
        f"{len(mixes):,} zips, {len(cars):,} photos, {len(makes)} makes, {np.sum(true == POOL)} photos pooled"
    )

    def income_r(shares: pd.DataFrame) -> float:
        fit = partial(AreaModel.fit, target="income")
        return evaluate(fit, shares, income, None, None, 0.18, range(splits), 0.9)[0]["random"]["r"]

    rows, whole = [], income_r(mixes)
    for count in CARS_A_ZIP:
        drawn, sampled = fill(mixes, true, sizes := np.full(len(mixes), count))
        detected = with_pool(detect(source, cars.take(drawn), sizes)[makes])
        r_sampled, r_detected = income_r(sampled), income_r(detected)
        rows.append((count, whole, r_sampled, r_detected, whole - r_sampled, r_sampled - r_detected))
    names = ["cars a zip", "true shares", "sampled", "recognised", "lost to sampling", "lost to recognition"]
    print(pd.DataFrame(rows, columns=names).round(3).to_string(index=False))

    areas = planted(pd.Series(np.average(mixes, axis=0, weights=registered.n_vehicles), mixes.columns))
    drawn, sampled = fill(areas, true, sizes := np.full(len(areas), PLANTED_CARS))
    found = {recipe: detect(source, cars.take(drawn), sizes, recipe) for recipe in ("default", "paper")}
    ratios = {
        name: {
            make: shares[make].iloc[row] / shares[make].iloc[0] for row, make in enumerate(areas.index) if row
        }
        for name, shares in ({"drawn": sampled} | found).items()
    }
    print(f"\nA doubled share against the plain area's, with {PLANTED_CARS:,} cars in each:")
    print(pd.DataFrame(ratios).round(2).to_string())


if __name__ == "__main__":
    main()
