"""Which of a catalog's classes a label means, and new classes for labels that mean none."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from carcensus.catalogs.catalog import Catalog
from carcensus.catalogs.names import match_classes, match_models
from carcensus.catalogs.schema import name_key

NAMES = ["make", "model", "year", "body"]
_OWN_TO_A_CLASS = ["class_id", "make", "model", "year_start", "year_end", "body", "aliases", "twins"]
_SOURCES = ["years_source", "fuel_source", "mpg_source", "price_source", "fleet_source"]


def candidates(catalog: Catalog, examples: pd.DataFrame) -> sparse.csr_array:
    """(examples, classes): which classes fit each label. With no year several do; with no model, none."""
    codes = examples.groupby(NAMES, dropna=False, sort=False).ngroup().to_numpy()
    labels = examples[NAMES].drop_duplicates().reset_index(drop=True)
    pairs, waiting = [], labels.dropna(subset="model")
    for shift in (0, 1, -1):  # a model year and a calendar year often differ by one
        found = match_classes(catalog, waiting.assign(year=waiting.year + shift))
        pairs.append(found.assign(row=waiting.index[found.row]))
        waiting = waiting.drop(pairs[-1].row.unique())
    rows, columns = pd.concat(pairs).to_numpy(int).T
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (len(labels), len(catalog)))[codes]


def likeliest_candidate(fits: sparse.csr_array, embeddings: NDArray, vectors: NDArray) -> NDArray[np.int64]:
    """Each example's one class: the candidate that it looks most like; -1 where there is none."""
    rows = np.full(len(embeddings), -1)
    for example, options in enumerate(np.split(fits.indices, fits.indptr[1:-1])):
        if len(options):
            rows[example] = options[(vectors[options] @ embeddings[example]).argmax()]
    return rows


def with_missing_classes(catalog: Catalog, examples: pd.DataFrame) -> Catalog:
    """The catalog, with a class for each model and body that no class fits, spanning its labels' years."""
    missing = examples[(candidates(catalog, examples).sum(axis=1) == 0) & examples.model.notna()]
    if missing.empty:
        return catalog
    known = pd.Series(match_models(catalog, missing.make, missing.model), missing.index, "string")
    missing = missing.assign(model=known.fillna(missing.model))
    groups = missing.groupby(
        [missing.make.map(name_key), missing.model.map(name_key), missing.body], dropna=False
    )
    new = groups.agg(
        make=("make", "first"), model=("model", "first"), body=("body", "first"),
        year_start=("year", "min"), year_end=("year", "max"),
    )  # fmt: skip
    return Catalog.from_table(pd.concat([catalog.table, _with_figures(catalog, new)], ignore_index=True))


def only_these_classes(catalog: Catalog, examples: pd.DataFrame) -> Catalog:
    """A class for each distinct label, and no other."""
    labels = examples.dropna(subset="model")[NAMES]
    keys = labels.assign(make=labels.make.map(name_key), model=labels.model.map(name_key))
    labels = labels[~keys.duplicated()].sort_values(NAMES)
    new = labels.assign(year_start=labels.year, year_end=labels.year).drop(columns="year")
    return Catalog.from_table(_with_figures(catalog, new))


def _with_figures(catalog: Catalog, new: pd.DataFrame) -> pd.DataFrame:
    """Borrow each new class's figures from the same model's class nearest in years, if there is one."""
    new = new.reset_index(drop=True)
    pairs = match_classes(catalog, new[["make", "model"]])
    years = new.year_start.to_numpy()[pairs.row, None]
    pairs["gap"] = np.abs(years.clip(*catalog.years[pairs.class_index].T[..., None]) - years)[:, 0]
    pairs["other_body"] = (new.body.array[pairs.row] != catalog.table.body.array[pairs.class_index]).fillna(
        False
    )
    nearest = pairs.sort_values(["gap", "other_body"], kind="stable").drop_duplicates("row")
    figures = catalog.table.drop(columns=_OWN_TO_A_CLASS).iloc[nearest.class_index].set_axis(nearest.row)
    figures[_SOURCES] = figures[_SOURCES].mask(figures[_SOURCES].notna(), "estimate")
    new = new.join(figures).assign(years_source="labels")
    countries = catalog.table.groupby("make").country.first()
    return new.assign(country=new.country.fillna(new.make.map(countries)))
