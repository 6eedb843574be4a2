"""Do repeat sightings inflate counts and fake segregation? A simulated street, then a real walk.

    python -m benchmarks.merging

The street has 1,500 panoramas 25 m apart and 4,500 parked cars with independent prices, each seen three
times. Fixes are off by 3 m, headings by 4 degrees and ranges by 15%. The embeddings are simulated, with the
cosines usual on real photos: 0.93 between views of one car, and 0.78 between cars.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import carcensus
from benchmarks import datasets
from carcensus.catalogs.catalog import load_catalog
from carcensus.catalogs.fleets import fleet_prior
from carcensus.survey.vehicles import vehicles
from tests.survey.simulated import write_survey
from tests.survey.street import drive, looks

POINTS, PLANTED = 1_500, slice(2_000, 2_300)


def street(folder: Path, *, headings: bool, planted: bool) -> dict[str, float]:
    """With `planted`, a stretch of 2.5 km holds only cars from the dearest tenth of the fleet."""
    catalog, random = load_catalog(), np.random.default_rng(0)
    classes = random.choice(len(catalog), 3 * POINTS, p=fleet_prior(catalog, "us", 2024))
    if planted:
        prices = catalog.resale_usd(2024)[classes]
        classes[PLANTED] = random.choice(classes[prices > np.nanquantile(prices, 0.9)], len(classes[PLANTED]))
    images, cars = drive(POINTS)
    survey = write_survey(
        folder,
        images if headings else images.drop(columns="heading_deg"),
        cars.assign(class_index=classes[cars.vehicle]),
        catalog=catalog,
        embeddings=looks(cars.vehicle),
    )
    default, paper = (carcensus.segregation(survey, weights=weights) for weights in (None, "paper"))
    return {
        "headings": headings,
        "planted": planted,
        "counted / true": default.n_points / len(classes),
        "I": default.moran_i,
        "p": default.p_value,
        "hot spots": default.n_hot,
        "I, paper": paper.moran_i,
    }


def main() -> None:
    given = datasets.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        cases = [(True, False), (False, False), (True, True)]
        rows = [street(Path(name, f"{a}-{b}"), headings=a, planted=b) for a, b in cases]
        print(pd.DataFrame(rows).round(3).to_string(index=False))
        walk = carcensus.scan([given.data / "geo-lund"], Path(name, "walk")).survey
        counts = (carcensus.census(walk, recipe=recipe).n_vehicles.sum() for recipe in ("paper", "default"))
        print("\ngeo-lund: {:.1f} sightings, {:.1f} vehicles".format(*counts))
        print(vehicles(walk)[["make", "model", "colour", "n_sightings", "p_car"]].to_string(index=False))


if __name__ == "__main__":
    main()
