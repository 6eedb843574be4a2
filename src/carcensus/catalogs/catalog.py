"""The table of vehicle classes: one row per model generation and body."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carcensus.catalogs.resale import retained_share
from carcensus.catalogs.schema import BODIES, COLUMNS, FUELS, PRICE_YEAR, checked_table

__all__ = ["BODIES", "FUELS", "PRICE_YEAR", "Catalog", "catalog", "load_catalog"]

BUILT_IN = Path(__file__).parent / "data" / "catalog.csv"


@dataclass(frozen=True, eq=False)
class Catalog:
    """Vehicle classes. A class's index is its row's position in `table`, which must not be changed."""

    table: pd.DataFrame

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Check a table of classes. Only make and model are required; what is left out is null."""
        return cls(checked_table(table))

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"Catalog({len(self):,} classes)"

    @cached_property
    def sha256(self) -> str:
        """A hash of the content, whatever kind of file it came from."""
        return hashlib.sha256(self.table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()

    @cached_property
    def years(self) -> NDArray[np.float64]:
        """(classes, 2) first and last model year; NaN where unknown."""
        return self.table[["year_start", "year_end"]].to_numpy(float, na_value=np.nan)

    @cached_property
    def codes(self) -> dict[str, NDArray[np.int64]]:
        """Per class, a number shared by classes of one make, one model or one body; -1 where unknown."""
        make, model, body = (self.table[name].factorize()[0] for name in ("make", "model", "body"))
        return {"make": make, "model": pd.factorize(make * len(self) + model)[0], "body": body}

    @cached_property
    def labels(self) -> NDArray[np.object_]:
        """Each class in words, such as "2012-2014 Toyota Camry sedan"."""
        table = self.table
        years = table.year_start.astype("string") + "-" + table.year_end.astype("string")
        words = years.str.cat([table.make, table.model, table.body], sep=" ", na_rep="")
        return words.str.strip().to_numpy(object)

    def age_years(self, year: int) -> NDArray[np.float64]:
        """Each class's mean age in `year`, over the model years that existed by then."""
        return (year - self.years.clip(max=year)).mean(axis=1)

    def resale_usd(self, valuation_year: int) -> NDArray[np.float64]:
        """Each class's second-hand value at its age in `valuation_year`, in PRICE_YEAR dollars."""
        share = retained_share(self.age_years(valuation_year), self.table.body, self.table.fuel)
        return self.table.price_new_usd.to_numpy(float) * share


def load_catalog(path: str | Path | None = None) -> Catalog:
    """The built-in catalog, or the one in the table at `path`."""
    if path is None:
        return _built_in()
    from carcensus.tables.read import read_table  # the built-in catalog loads without the file readers

    return Catalog.from_table(read_table(path, expect=("make", "model")))


@cache
def _built_in() -> Catalog:
    return Catalog(pd.read_csv(BUILT_IN, dtype=COLUMNS, keep_default_na=False, na_values=[""]))


def catalog(
    path: str | Path | None = None,
    *,
    make: str | None = None,
    model: str | None = None,
    year: int | None = None,
    body: str | None = None,
) -> pd.DataFrame:
    """List vehicle classes with their attributes, indexed by class number.

    `path` is your own catalog, which is checked; the default is the built-in one. `make`, `model`, `body`
    and the model `year` narrow the list. Spelling is forgiven: "chevy" and "f150" are understood.
    """
    from carcensus.catalogs.names import find_classes

    classes = load_catalog(path)
    return classes.table.iloc[find_classes(classes, make=make, model=model, year=year, body=body)].copy()
