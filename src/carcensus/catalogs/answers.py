"""From probabilities over classes to a make, model, year, body and colour, each with its own probability."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from carcensus.catalogs.catalog import Catalog

SURE_P = 0.8
"""The probability from which an answer is marked sure."""


def answers(
    catalog: Catalog, top_classes: NDArray, p: NDArray, *, year: ArrayLike | None = None
) -> pd.DataFrame:
    """A row a vehicle: make, model, year and body, each with `_p` and `_sure`; and the best `class_index`.

    `top_classes` and `p` are (vehicles, k). The model is the likeliest of the likeliest make. `year_start`
    and `year_end` are its likeliest generation, `year_p` the probability that the vehicle dates from those
    years, and `year` the best single guess. The option `year`, the capture year of each row or of all, keeps
    these out of the future. A row of zero probabilities has null values and class_index -1.
    """
    rows = np.arange(len(p))
    make, model, body = (catalog.codes[name][top_classes] for name in ("make", "model", "body"))
    make_at, make_p = _likeliest(make, p)
    model_at, model_p = _likeliest(model, p * (make == make[rows, make_at, None]))
    body_at, body_p = _likeliest(body, p * (body >= 0))
    model_mass = p * (model == model[rows, model_at, None])

    table: dict[str, ArrayLike] = {}
    for name, at, mass in (
        ("make", make_at, make_p),
        ("model", model_at, model_p),
        ("body", body_at, body_p),
    ):
        table |= _answer(name, catalog.table[name].array.take(top_classes[rows, at]), mass)
    latest = np.asarray(np.nan if year is None else year, float).reshape(-1, 1) + 1
    first, last = catalog.years[top_classes, 0], catalog.years[top_classes, 1]
    table |= _year_answer(first, np.maximum(first, np.fmin(last, latest)), p, model_mass)
    table["class_index"] = np.where(model_p > 0, top_classes[rows, model_mass.argmax(axis=1)], -1)
    return pd.DataFrame(table)


def runners_up(catalog: Catalog, top_classes: NDArray, p: NDArray, *, count: int = 3) -> list[list[dict]]:
    """For each vehicle its `count` likeliest models, best first, as {"make", "model", "p"}."""
    totals = _totals_at_first(catalog.codes["model"][top_classes], p)
    order = np.argsort(-totals, axis=1, kind="stable")[:, :count]
    best, best_p = np.take_along_axis(top_classes, order, 1), np.take_along_axis(totals, order, 1)
    makes, models = catalog.table.make.to_numpy(object), catalog.table.model.to_numpy(object)
    return [
        [
            {"make": makes[c], "model": models[c], "p": float(mass)}
            for c, mass in zip(*row, strict=True)
            if mass > 0
        ]
        for row in zip(best, best_p, strict=True)
    ]


def colour_answers(colour_p: NDArray, names: Sequence[str]) -> pd.DataFrame:
    """Columns colour, colour_p and colour_sure from (vehicles, colours); null for a row of zeros."""
    values = pd.array(list(names), dtype="string").take(colour_p.argmax(axis=1))
    return pd.DataFrame(_answer("colour", values, colour_p.max(axis=1)))


def _answer(name: str, values: ArrayLike, p: NDArray) -> dict[str, ArrayLike]:
    p = p.astype(float).clip(max=1)
    return {name: pd.Series(values).where(p > 0), f"{name}_p": p, f"{name}_sure": p >= SURE_P}


def _year_answer(first: NDArray, last: NDArray, p: NDArray, model_mass: NDArray) -> dict[str, ArrayLike]:
    rows, dated = np.arange(len(p)), ~np.isnan(first)
    first, last, mass = np.nan_to_num(first), np.nan_to_num(last), model_mass * dated
    at, generation_p = _likeliest(first.astype(int), mass)
    at = (mass * (first == first[rows, at, None])).argmax(axis=1)  # bodies of a generation may end apart
    start, end = first[rows, at], last[rows, at]
    shared = (np.minimum(last, end[:, None]) - np.maximum(first, start[:, None]) + 1).clip(0)
    year_p = (p * dated * shared / (last - first + 1)).sum(axis=1) * (generation_p > 0)
    mean = (mass * (first + last) / 2).sum(axis=1) / np.maximum(mass.sum(axis=1), 1e-30)
    bounds = {"year_start": start, "year_end": end}
    return _answer("year", pd.array(mean.round().clip(start, end), "Int64"), year_p) | {
        name: pd.Series(years, dtype="Int64").where(year_p > 0) for name, years in bounds.items()
    }


def _likeliest(groups: NDArray, p: NDArray) -> tuple[NDArray, NDArray]:
    """In each row, a column that belongs to the heaviest group, and that group's mass."""
    totals = _totals_at_first(groups, p)
    return totals.argmax(axis=1), totals.max(axis=1)


def _totals_at_first(groups: NDArray, p: NDArray) -> NDArray:
    """Within each row, gather every group's mass into the first column where that group occurs."""
    order = np.argsort(groups, axis=1, kind="stable")
    starts = np.flatnonzero(np.diff(np.take_along_axis(groups, order, 1), axis=1, prepend=-2))
    totals = np.zeros(p.shape)
    sums = np.add.reduceat(np.take_along_axis(p, order, 1).ravel(), starts, dtype=float)
    totals[starts // p.shape[1], order.ravel()[starts]] = sums
    return totals
