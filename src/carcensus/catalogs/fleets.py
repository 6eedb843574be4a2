"""Which classes are common at a place and time, and how that changes what a crop is taken to be."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.fleet_file import read_fleet
from carcensus.catalogs.schema import REGIONS
from carcensus.errors import InputError

FLEETS = (*REGIONS, "flat")
FLOOR_SHARE = 0.02
"""This much of every fleet is spread evenly, so that an import or a rarity can still be recognised."""
MEDIAN_LIFE_YEARS = 16.0
_WEIBULL_SHAPE = 2.5

# Rough (lon, lat) outlines. Canada buys US-market models; Mexico, Turkey and Russia have their own mixes.
_OUTLINES: dict[str, list[list[tuple[float, float]]]] = {
    "us": [
        [(-170, 72), (-168, 50), (-135, 45), (-121, 32.5), (-117.1, 32.54), (-114.8, 32.7), (-114.8, 32.49),
         (-111, 31.33), (-108.2, 31.33), (-108.2, 31.78), (-106.5, 31.77), (-106.38, 31.73), (-104.4, 29.55),
         (-103.1, 29), (-102.3, 29.9), (-100.9, 29.3), (-99.52, 27.5), (-99.1, 26.4), (-97.4, 25.85),
         (-81, 24), (-79.5, 25), (-79.5, 30), (-51, 45), (-62, 72)],
        [(-161, 18), (-154, 18), (-154, 23), (-161, 23)],
        [(-67.5, 17.6), (-64.5, 17.6), (-64.5, 18.7), (-67.5, 18.7)],
    ],
    "europe": [
        [(-25, 67), (-32, 37), (-18.5, 27.3), (-13.3, 27.9), (-13, 33), (-5.6, 35.95), (-1, 36.4), (9, 38),
         (12, 37), (12, 35.2), (26.5, 34.5), (28.5, 36.3), (26.7, 37.7), (26, 40.5), (26.6, 41.8), (28.5, 42),
         (29.8, 45.3), (26.6, 48.3), (22.2, 48.4), (24, 50.5), (23.5, 54), (26.7, 55.3), (28.2, 56.2),
         (27.9, 60.5), (31.5, 62.9), (29, 68.5), (31.5, 71.5), (15, 72)],
    ],
}  # fmt: skip


def default_fleet(lat: ArrayLike | None, lon: ArrayLike | None) -> NDArray[np.str_]:
    """The fleet of each position: "us", "europe", or "world" elsewhere and where the position is unknown."""
    x, y = np.asarray(lon, float), np.asarray(lat, float)
    inside = [
        shapely.contains_xy(shapely.MultiPolygon([shapely.Polygon(ring) for ring in rings]), x, y)
        for rings in _OUTLINES.values()
    ]
    return np.select(inside, list(_OUTLINES), "world")


def fleet_prior(catalog: Catalog, fleet: str | Path, year: int | None = None) -> NDArray[np.float64]:
    """Each class's share of the vehicles on the road in `year`: yearly sales times survival.

    `fleet` is "us", "europe", "world", "flat" (every class alike) or a table of counts by make, and perhaps
    by model, year and body. A class first sold after the next model year gets nothing. Without a year, the
    fleet is that of the catalog's newest model year.
    """
    if fleet not in FLEETS and not Path(fleet).is_file():
        raise InputError(f"fleet must be one of {', '.join(FLEETS)} or a file; got {str(fleet)!r}")
    return _prior(catalog, str(fleet), year, None if fleet in FLEETS else Path(fleet).stat().st_mtime_ns)


def posterior(
    catalog: Catalog,
    top_classes: NDArray,
    top_p: NDArray,
    *,
    fleet: str | Path | None = None,
    lat: ArrayLike | None = None,
    lon: ArrayLike | None = None,
    year: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """Reweigh (vehicles, k) probabilities under a flat prior by a fleet.

    `fleet` is as in `fleet_prior`; by default it follows from `lat` and `lon`. These and the capture `year`
    hold one value for all rows or one for each, NaN where unknown. The mass outside the k classes is taken as
    even over the other classes, and is reweighed too: it is 1 minus the sum of each row returned.
    """
    fleets = default_fleet(lat, lon) if fleet is None else np.asarray(str(fleet))
    settings = pd.DataFrame(
        {
            "fleet": np.broadcast_to(fleets, len(top_p)),
            "year": np.broadcast_to(np.nan_to_num(np.asarray(year, float)).astype(int), len(top_p)),
        }
    )
    weights = np.zeros(top_p.shape)
    for (name, captured), rows in settings.groupby(["fleet", "year"]).indices.items():
        weights[rows] = fleet_prior(catalog, name, int(captured) or None)[top_classes[rows]]
    listed = top_p > 0
    others = len(catalog) - listed.sum(axis=1)
    other_weight = (1 - (weights * listed).sum(axis=1)).clip(0) / np.maximum(others, 1)
    joint = top_p * weights
    total = joint.sum(axis=1) + (1 - top_p.sum(axis=1, dtype=float)).clip(0) * other_weight
    return joint / np.where(total > 0, total, 1)[:, None]


def on_the_road(catalog: Catalog, year: int | None) -> NDArray[np.float64]:
    """Vehicles of each class left in `year`, for each one sold per model year."""
    first, last = catalog.years.T
    if np.isnan(first).all():
        return np.ones(len(catalog))
    ages = (year or np.nanmax(last)) - np.arange(np.nanmin(first), np.nanmax(last) + 1)
    surviving = 0.5 ** ((ages.clip(0) / MEDIAN_LIFE_YEARS) ** _WEIBULL_SHAPE)
    sold_by_then = np.interp(ages, [-2, -1, 0, 1], [0, 0.1, 0.7, 1])  # a model year starts the autumn before
    before = np.concatenate([[0], np.cumsum(surviving * sold_by_then)])
    offsets = np.nan_to_num(catalog.years - np.nanmin(first)).astype(int)
    left = before[offsets[:, 1] + 1] - before[offsets[:, 0]]
    return np.where(np.isnan(first), left[~np.isnan(first)].mean(), left)


@lru_cache(maxsize=256)
def _prior(catalog: Catalog, fleet: str, year: int | None, _modified_ns: int | None) -> NDArray[np.float64]:
    exists = ~(catalog.years[:, 0] > (year or np.inf) + 1)
    if not exists.any():  # no class is that old, so the camera's clock was never set
        return fleet_prior(catalog, fleet)
    if fleet == "flat":
        weights = np.ones(len(catalog))
    elif fleet in REGIONS:
        sales = catalog.table[f"fleet_{fleet}"]
        typical = sales[sales > 0].median() if (sales > 0).any() else 1.0
        weights = sales.fillna(typical).to_numpy() * on_the_road(catalog, year)
    else:
        weights = read_fleet(catalog, Path(fleet)).spread(fleet_prior(catalog, "world", year))
    weights = weights * exists
    prior = (1 - FLOOR_SHARE) * weights / (weights.sum() or 1) + FLOOR_SHARE * exists / exists.sum()
    prior /= prior.sum()
    prior.flags.writeable = False
    return prior
