"""Every census feature as a ratio of two sums, held in one sparse matrix.

A row is something that a vehicle can be: a class, a colour, parked. A vehicle is a set of probabilities
over rows, so its product with the matrix is what it adds to each numerator and denominator.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.schema import BODIES, FUELS, name_key, name_words
from carcensus.errors import InputError

AGE_EDGES_YEARS = (0, 3, 6, 10, 15, 20)
PRICE_EDGES_USD = (0, 5_000, 10_000, 15_000, 20_000, 30_000, 50_000)
_UNITED_STATES = ("unitedstates", "usa", "us", "unitedstatesofamerica")


class Family(NamedTuple):
    """Features that share a denominator: the rows for which the attribute is known."""

    labels: dict[str, str]
    """Column name to the level's own spelling."""
    values: sparse.csr_array
    known: NDArray[np.bool_]


@dataclass(frozen=True)
class Measures:
    matrix: sparse.csr_array
    """The numerator of each feature, in the order of `labels`; then the denominators."""
    labels: dict[str, str]
    base: NDArray[np.int64]
    """For each column of `matrix`, the column of its denominator. A denominator is its own."""

    @classmethod
    def of(cls, *parts: Sequence[Family]) -> Self:
        """Join lists of families. Each list has rows of its own, which follow those of the list before."""
        labels = {name: label for part in parts for family in part for name, label in family.labels.items()}
        base: list[int] = []
        denominators, n_columns = [], len(labels)
        for part in parts:
            distinct = {family.known.tobytes(): family.known for family in part}
            for family in part:
                base += [n_columns + list(distinct).index(family.known.tobytes())] * len(family.labels)
            denominators.append(sparse.csr_array(np.column_stack(list(distinct.values()))))
            n_columns += len(distinct)
        numerators = [sparse.hstack([family.values for family in part]) for part in parts]
        matrix = sparse.hstack([sparse.block_diag(numerators), sparse.block_diag(denominators)], dtype=float)
        return cls(sparse.csr_array(matrix), labels, np.array([*base, *range(len(labels), n_columns)]))

    def ratios(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """(rows, features) from sums of the matrix's columns; NaN where nothing is known."""
        totals = sums[:, self.base[: len(self.labels)]]
        return sums[:, : len(self.labels)] / np.where(totals > 1e-9, totals, np.nan)


def mean_of(name: str, values: ArrayLike) -> Family:
    numbers = np.asarray(values, float)
    return Family({name: ""}, sparse.csr_array(np.nan_to_num(numbers)[:, None]), ~np.isnan(numbers))


def shares_of(prefix: str, values: Iterable[str | None], levels: Iterable[str]) -> Family:
    """A share for each of `levels`. Spellings that give one column name count as one level."""
    labels = {column_name(prefix, level): level for level in levels}
    codes, distinct = pd.Series(values).factorize()
    names = [column_name(prefix, level) for level in distinct]
    columns = np.append(pd.Index(list(labels)).get_indexer(names), -1)[codes]
    rows = np.flatnonzero(columns >= 0)
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), shape=(len(codes), len(labels)))
    return Family(labels, matrix, columns >= 0)


def column_name(prefix: str, level: str) -> str:
    return "_".join([prefix, *name_words(level)])


def class_families(
    catalog: Catalog, valuation_year: int, home_country: str | None, *, rows: Catalog | None = None
) -> list[Family]:
    """The features of each class of `catalog`, or of the narrowed copies of its classes in `rows`."""
    rows = catalog if rows is None else rows
    table, resale_usd = rows.table, rows.resale_usd(valuation_year)
    first, last = rows.years.clip(max=valuation_year).T
    oldest = int(np.nanmin(catalog.years, initial=valuation_year)) // 5 * 5
    return [
        mean_of("mean_price_usd", resale_usd),
        mean_of("mean_price_new_usd", table.price_new_usd),
        mean_of("mean_age_years", rows.age_years(valuation_year)),
        mean_of("mean_mpg", table.mpg),
        mean_of("mean_co2_g_km", table.co2_g_km),
        mean_of("share_foreign", _foreign(catalog, table.country, home_country)),
        shares_of("share_make", table.make, sorted(catalog.table.make.unique(), key=name_key)),
        shares_of("share_body", table.body, BODIES),
        shares_of("share_fuel", table.fuel, [*FUELS, *sorted(table.fuel.dropna().unique())]),
        shares_of("share_country", table.country, sorted(catalog.table.country.dropna().unique())),
        _bands("share_age", valuation_year - last, valuation_year - first, _whole_bands(AGE_EDGES_YEARS)),
        _bands("share_price", resale_usd.round(), resale_usd.round(), _price_bands()),
        _bands("share_year", first.clip(oldest), last.clip(oldest), _year_bands(oldest, valuation_year)),
    ]


def _foreign(catalog: Catalog, countries: pd.Series, home_country: str | None) -> NDArray[np.float64]:
    known = {name_key(country): country for country in catalog.table.country.dropna().unique()}
    wanted = name_key(home_country or _UNITED_STATES[0])
    homes = [known[key] for key in (_UNITED_STATES if wanted in _UNITED_STATES else [wanted]) if key in known]
    if home_country and not homes:
        raise InputError(
            f"no make is from {home_country!r}; the countries are {', '.join(sorted(known.values()))}"
        )
    return np.where(countries.isna(), np.nan, ~countries.isin(homes))


Bands = dict[tuple[str, str], tuple[float, float]]
"""(name, label) to the band's first value and the first value past it."""


def _whole_bands(edges: Sequence[int]) -> Bands:
    closed = {(f"{low}_{high - 1}", f"{low} to {high - 1}"): (low, high) for low, high in pairwise(edges)}
    return {**closed, (f"{edges[-1]}_plus", f"{edges[-1]} or more"): (edges[-1], np.inf)}


def _year_bands(oldest: int, newest: int) -> Bands:
    return dict(list(_whole_bands(range(oldest, newest + 6, 5)).items())[:-1])


def _price_bands() -> Bands:
    closed = {
        (f"{low // 1000}k_{high // 1000}k", f"${low:,} to ${high:,}"): (low, high)
        for low, high in pairwise(PRICE_EDGES_USD)
    }
    top = PRICE_EDGES_USD[-1]
    return {**closed, (f"{top // 1000}k_plus", f"${top:,} or more"): (top, np.inf)}


def _bands(prefix: str, first: NDArray, last: NDArray, bands: Bands) -> Family:
    """Each row spread evenly over the whole numbers from `first` to `last`."""
    low, high = np.array(list(bands.values())).T
    inside = np.minimum(last[:, None] + 1, high) - np.maximum(first[:, None], low)
    shares = np.nan_to_num(inside.clip(0) / (last - first + 1)[:, None])
    labels = {f"{prefix}_{name}": label for name, label in bands}
    return Family(labels, sparse.csr_array(shares), ~np.isnan(first))
