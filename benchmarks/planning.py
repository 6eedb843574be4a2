"""Time and memory of `fetch --plan` on simulated cities of 125,000 and 1,000,000 street points.

Each city is a grid of streets in an .osm file, with ten listed pictures a point already in the cache,
so this measures the planner and no service. Each plan runs in a process of its own.

    python -m benchmarks.planning
"""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from carcensus.geo import moved
from carcensus.sources.fetch import fetch
from carcensus.sources.panoramax import Panoramax
from carcensus.sources.source import as_listing
from carcensus.sources.streets import street_points
from carcensus.sources.tiled import tiles_near

SIZES = (125_000, 1_000_000)
BLOCK_M, BLOCKS_A_WAY, PICTURES_A_POINT = 100, 4, 10


def write_streets(path: Path, n_points: int) -> None:
    side = BLOCKS_A_WAY * math.ceil(math.sqrt(n_points * 25 / (2 * BLOCK_M)) / BLOCKS_A_WAY) + 1
    steps_m = BLOCK_M * np.arange(side)
    lats, lons = moved(41, -93, 0, steps_m)[0], moved(41, -93, 90, steps_m)[1]
    ids = np.arange(side * side).reshape(side, side) + 1
    ways = (
        row[at : at + BLOCKS_A_WAY + 1] for row in (*ids, *ids.T) for at in range(0, side - 1, BLOCKS_A_WAY)
    )
    with path.open("w") as file:
        file.write('<osm version="0.6">\n')
        for (row, column), id_ in np.ndenumerate(ids):
            file.write(f'<node id="{id_}" lat="{lats[row]:.7f}" lon="{lons[column]:.7f}"/>\n')
        for id_, nodes in enumerate(ways, 1):
            references = "".join(f'<nd ref="{node}"/>' for node in nodes)
            file.write(f'<way id="{id_}">{references}<tag k="highway" v="residential"/></way>\n')
        file.write("</osm>\n")


def fill_cache(streets: Path) -> None:
    rng = np.random.default_rng(0)
    points = street_points(None, streets, 25)
    tiles = tiles_near(points, Panoramax.zoom)
    count = PICTURES_A_POINT * len(points) // len(tiles)
    for number, tile in enumerate(tiles):
        west, south, east, north = tile.box
        rows = {
            "id": pd.array(np.arange(count) + number * count + 10**15, "int64[pyarrow]").astype("str"),
            "lat": rng.uniform(south, north, count),
            "lon": rng.uniform(west, east, count),
            "taken_at": rng.integers(1.45e9, 1.75e9, count).astype("datetime64[s]"),
            "panorama": rng.random(count) < 0.3,
        }
        as_listing(pd.DataFrame(rows)).to_parquet(Panoramax().listing_path(tile), index=False)


def measure(streets: Path) -> None:
    started = time.process_time()
    plan = fetch(streets=streets, plan=True, limit=50_000)
    cpu_s = time.process_time() - started
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        json.dumps({"points": len(plan.points), "covered": plan.coverage, "cpu_s": cpu_s, "peak_mb": peak_mb})
    )


def main() -> None:
    results = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            # An address that opens no connection: a tile missing from the cache would be an error.
            os.environ.update(CARCENSUS_SOURCES_CACHE=folder, CARCENSUS_PANORAMAX_URL="unset://")
            streets = Path(folder, "city.osm")
            write_streets(streets, size)
            fill_cache(streets)
            child = subprocess.run([sys.executable, __file__, streets], stdout=subprocess.PIPE, check=True)
        results.append(json.loads(child.stdout))
        print(
            "{points:>9,} points, {covered:.0%} covered: {cpu_s:.1f} CPU s, peak {peak_mb:.0f} MB".format(
                **results[-1]
            )
        )
    small, large = results
    points, cpu = (large[figure] / small[figure] for figure in ("points", "cpu_s"))
    print(f"{points:.1f} times the points took {cpu:.1f} times as long")


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else main()
