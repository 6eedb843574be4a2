"""California registrations to ACS median household income, by zip.

    python -m benchmarks.income

Trains on 18% of the zips and scores the other 82%, as Gebru et al. do, and reports the median of 20 splits
(seeds 0 to 19; the model's design was chosen on seeds from 1000 up). No zip is dropped for being small.
"""

import time

import carcensus
from benchmarks import datasets


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()

    tables, polygons = given.data / "tables", given.data / "maps" / "california_zcta2010.geojson"
    zips = carcensus.census(tables / "ca_dmv_2023.csv.gz", areas=polygons)
    income = tables / "zcta_us_B19013_2020_raw.csv"
    for recipe in ("default", "paper"):
        started = time.process_time()
        result = carcensus.predict(
            zips, truth=income, train_share=0.18, splits=given.splits, seed=given.seed, recipe=recipe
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
