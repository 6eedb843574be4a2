"""CPU time and peak memory of `census` on simulated surveys of 1 and 10 million sightings.

Panoramas are taken every 25 m along parallel streets, and each parked car is seen three times. The areas are
Voronoi polygons of about 40 corners, 3,000 for each million sightings. Each census runs in a process of its
own, from nothing cached to a written Parquet file.

The embeddings have their full size, but are drawn from a pool and stored with a dictionary to spare the disk,
so reading them costs less than in a real survey. The census needs 768 bytes of scratch disk a sighting.

    python -m benchmarks.census_scale [--millions 1 10]
"""

import multiprocessing
import resource
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from benchmarks import datasets
from carcensus import Survey, census
from carcensus.catalogs.catalog import load_catalog
from carcensus.catalogs.fleets import fleet_prior
from carcensus.survey import commits, rows
from carcensus.vision.detections import COLOURS, TOP_CLASSES, Appearance
from tests.survey.street import drive, looks

POINTS_A_STREET, CARS_A_POINT, POOL = 8_334, 2, 100
STREET_DEG = 0.002


def one_street() -> tuple[pd.DataFrame, pa.Table]:
    """About 50,000 sightings. Every street repeats these, further east."""
    random, catalog = np.random.default_rng(0), load_catalog()
    images, cars = drive(POINTS_A_STREET, cars_per_point=CARS_A_POINT)
    prior = fleet_prior(catalog, "us", 2024)
    true = random.choice(len(catalog), cars.vehicle.max() + 1, p=prior)[cars.vehicle]
    rivals = random.integers(1, len(catalog) // TOP_CLASSES, (len(cars), TOP_CLASSES)).cumsum(axis=1)
    appearance = Appearance(
        embedding=looks(np.arange(3 * POOL) // 3)[cars.vehicle % POOL * 3 + cars.image % 3],
        named=np.ones(len(cars), bool),
        quality=np.ones(len(cars), np.float32),
        top_classes=(true[:, None] + rivals - rivals[:, :1]) % len(catalog),
        top_p=-0.85 * np.sort(-random.dirichlet([0.2] * TOP_CLASSES, len(cars))).astype(np.float32),
        colour_p=random.dirichlet([0.1] * len(COLOURS), len(cars)).astype(np.float32),
    )
    cars = cars.assign(car_id=cars.index.astype(str), p_car=1.0, kind="car", size_px=2000 / cars.distance_m)
    columns = {name: pa.array(values) for name, values in cars.items()}
    return images, pa.table(columns | rows.appearance_columns(appearance))


def streets(count: int) -> Iterator[dict[str, pa.Table]]:
    images, cars = one_street()
    for street in range(count):
        ids = pa.array([f"{street:08x}{image:08x}" for image in images.index])
        moved = images.assign(lon=images.lon + street * STREET_DEG, image_id=ids, status="ok")
        moved["taken_at"] = moved.taken_at.astype("datetime64[ms]") + pd.Timedelta(hours=6 * street)
        image_ids = ids.take(cars["image"])
        car_ids = pc.binary_join_element_wise(image_ids, cars["car_id"].cast(pa.string()), "-")
        named = (
            cars.drop_columns("car_id").append_column("image_id", image_ids).append_column("car_id", car_ids)
        )
        yield {"images": pa.Table.from_pandas(moved), "cars": named}


def write_inputs(folder: Path, millions: float) -> None:
    survey = Survey.create(folder / "survey", catalog=load_catalog(), settings={}, provenance={})
    with mock.patch.object(commits, "_REPETITIVE", ["embedding", "kind"]), survey.writing() as writer:
        writer.append_all(streets(round(20 * millions)))
    places = survey.read("images", ["lon", "lat"])
    low, high = places.min() - STREET_DEG / 2, places.max() + STREET_DEG / 2
    seeds = np.random.default_rng(0).uniform(low, high, (round(3000 * millions), 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds)))
    cells = shapely.clip_by_rect(cells, *low, *high)
    outlines = shapely.segmentize(cells, shapely.length(cells) / 36)
    gpd.GeoDataFrame({"area": range(len(cells))}, geometry=outlines, crs=4326).to_parquet(
        folder / "areas.parquet"
    )


def measure(folder: Path) -> dict[str, float]:
    started = time.process_time()
    table = census(folder / "survey", areas=folder / "areas.parquet", output=folder / "census.parquet")
    return {
        "sightings": table.attrs["ledger"]["sightings"],
        "polygons": len(table),
        "vehicles": table.attrs["overall"]["n_vehicles"],
        "cpu_s": time.process_time() - started,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def run(millions: float, work: Path) -> dict[str, float]:
    folder = work / f"census-{millions:g}-million"
    if not (folder / "areas.parquet").exists():
        shutil.rmtree(folder, ignore_errors=True)
        write_inputs(folder, millions)
    shutil.rmtree(Survey(folder / "survey").derived_path(""))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, folder).result()


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("--millions", type=float, nargs="+", default=[1, 10])
    given = options.parse_args()
    run(0.05, given.work)  # compiles the kernels, so that no timing includes that
    for millions in given.millions:
        found = run(millions, given.work)
        print(", ".join(f"{name} {value:,.2f}" for name, value in found.items()), flush=True)


if __name__ == "__main__":
    main()
