"""Lines and rectangles marked on a camera's picture: typed in, or kept in a table for each camera."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from carcensus.errors import InputError
from carcensus.tables.columns import find_column, parse_numbers, refuse_cell
from carcensus.tables.read import read_table

ENDS = ["x1", "y1", "x2", "y2"]

Marks = Sequence[float] | str | Path


def read_marks(given: Marks, noun: str, cameras: Sequence[str], known: Sequence[str] = ()) -> pd.DataFrame:
    """A row of camera, name and ENDS for each mark on one of `cameras`. `noun` is "line" or "area".

    If the `known` cameras are given, a table that names any other is refused.
    """
    if isinstance(given, Path) or (isinstance(given, str) and not re.fullmatch(r"[-+\d.,;\s]*", given)):
        marks = _from_table(given, noun, known)
    else:
        marks = pd.DataFrame([[noun, *_typed(given, noun)]], columns=["name", *ENDS])
    if "camera" not in marks:
        marks = marks.merge(pd.DataFrame({"camera": cameras}), how="cross")
    marks = marks[marks["camera"].isin(cameras)]
    if marks.empty:
        raise InputError(f"{given} has no {noun} for camera {', '.join(cameras[:20])}")
    return marks[["camera", "name", *ENDS]]


def in_pixels(ends: ArrayLike, size: tuple[int, int], noun: str) -> NDArray[np.float64]:
    """One mark in the picture's pixels. Four numbers from 0 to 1 are shares of the picture."""
    ends, limits = np.asarray(ends, float), np.tile(size, 2)
    written = ",".join(f"{value:g}" for value in ends)
    if np.array_equal(ends[:2], ends[2:]):
        raise InputError(f"the {noun} {written} needs two different ends")
    if ((ends >= 0) & (ends <= 1)).all():
        return ends * limits
    if (ends < -0.05 * limits).any() or (ends > 1.05 * limits).any():
        raise InputError(f"the {noun} {written} leaves the picture, which is {size[0]} by {size[1]} pixels")
    return ends


def _typed(given: Sequence[float] | str, noun: str) -> list[float]:
    try:
        ends = list(map(float, re.split(r"[,;\s]+", given.strip()) if isinstance(given, str) else given))
    except (TypeError, ValueError):
        ends = []
    if len(ends) != len(ENDS) or not np.isfinite(ends).all():
        raise InputError(f"give the {noun} as four numbers, x1,y1,x2,y2, or a table of them; got {given!r}")
    return ends


def _from_table(path: str | Path, noun: str, known: Sequence[str]) -> pd.DataFrame:
    table = read_table(path, expect=[*ENDS, "camera", noun])
    marks = pd.DataFrame({end: parse_numbers(table[find_column(table, end)], grouped=False) for end in ENDS})
    for end in ENDS:
        if marks[end].isna().any():
            refuse_cell(table[find_column(table, end)], marks[end].isna(), "is not a number")
    numbered = f"{noun} " + pd.Series(range(1, len(table) + 1), index=table.index).astype(str)
    name = find_column(table, noun, "name", required=False)
    marks["name"] = table[name].fillna(numbered) if name else numbered
    if camera := find_column(table, "camera", required=False):
        if known and (unknown := ~table[camera].isin(known)).any():
            listed = ", ".join(known[:20])
            refuse_cell(table[camera], unknown, f"is not one of the survey's cameras ({listed})")
        marks["camera"] = table[camera]
    return marks
