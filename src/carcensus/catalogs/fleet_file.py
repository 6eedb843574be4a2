"""A user's own fleet: counts of vehicles by make, and perhaps by model, year and body."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.names import match_classes
from carcensus.catalogs.schema import BODY_WORDS, standard_words
from carcensus.errors import InputError
from carcensus.progress import note
from carcensus.tables.columns import find_column, parse_numbers


@dataclass(frozen=True)
class FleetCounts:
    """Each line of a fleet file, paired with every class that it could mean."""

    lines: NDArray[np.int64]
    classes: NDArray[np.int64]
    counts: NDArray[np.float64]
    """Per line."""

    def spread(self, prior: NDArray[np.float64]) -> NDArray[np.float64]:
        """Vehicles per class, sharing each line's count among its classes in proportion to `prior`."""
        weights = prior[self.classes]
        shares = weights / np.maximum(np.bincount(self.lines, weights), 1e-300)[self.lines]
        return np.bincount(self.classes, shares * self.counts[self.lines], minlength=len(prior)).astype(float)


def read_fleet(catalog: Catalog, path: Path) -> FleetCounts:
    """Read a fleet file, and say how much of it the catalog does not hold."""
    return _read(catalog, path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read(catalog: Catalog, path: Path, _modified_ns: int) -> FleetCounts:
    from carcensus.tables.read import read_table

    table = read_table(path, expect=("make", "count", "weight"))
    counts = parse_numbers(table[find_column(table, "count", "vehicles", "weight", "fleet weight", "share")])
    if (counts < 0).any():
        raise InputError(f"{path} line {(counts < 0).idxmax()}: the count is negative")
    names = pd.DataFrame({"make": table[find_column(table, "make", "brand", "manufacturer")]})
    if header := find_column(table, "model", required=False):
        names["model"] = table[header]
    if header := find_column(table, "year", "model year", required=False):
        names["year"] = parse_numbers(table[header])
    if header := find_column(table, "body", "body type", required=False):
        names["body"] = standard_words(table[header].rename("body"), BODY_WORDS)
    totals = counts.rename("count").groupby([names[name] for name in names], dropna=False).sum().reset_index()
    pairs = match_classes(catalog, totals)
    unknown = totals.drop(pairs.row.unique())
    share = unknown["count"].sum() / (totals["count"].sum() or np.nan)
    if not share < 1:
        raise InputError(f"{path} counts no vehicle that the catalog holds")
    if share > 0:
        largest = " ".join(map(str, unknown.loc[unknown["count"].idxmax(), names.columns].dropna()))
        note(f"{path}: {share:.1%} of the vehicles match no class and are left out, such as {largest!r}")
    return FleetCounts(pairs.row.to_numpy(), pairs.class_index.to_numpy(), totals["count"].to_numpy())
