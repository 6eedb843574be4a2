"""California registrations to ACS median household income, by zip.

    python benchmarks/income.py REGISTRATIONS ACS_TABLE ZCTA_POLYGONS

Trains on 18% of the zips and scores the other 82%, as Gebru et al. do, and reports the median of 20 splits
(seeds 0 to 19; the model's design was chosen on seeds from 1000 up). No zip is dropped for being small.
"""

import argparse
import time

import geopandas as gpd

import carcensus
from carcensus.tables.boundaries import read_areas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("registrations", "acs_table", "polygons"):
        parser.add_argument(name)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()

    # The polygons only place the zips for the spatial split, so a zip without one is still scored.
    census = carcensus.census(given.registrations)
    census = census[census["area"].between("90000", "96199")].drop(columns="geometry")
    zips = gpd.GeoDataFrame(census.merge(read_areas(given.polygons)[["area", "geometry"]], how="left"))
    for recipe in ("default", "paper"):
        started = time.process_time()
        result = carcensus.predict(
            zips, truth=given.acs_table, train_share=0.18, splits=given.splits, seed=given.seed, recipe=recipe
        )
        seconds = time.process_time() - started
        print(
            f"\n{result.method}: {result.n_areas:,} zips, {result.n_features} features, {seconds:.0f} CPU s"
        )
        print(result.summary().round(3).to_string(index=False))
        print(f"Moran's I of the errors: {result.residual_moran_i:.3f}")
    print(result.correlations.head(5).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
