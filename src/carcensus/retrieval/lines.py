"""Count lines: typed in, read from a table, or put across the middle of the traffic."""

import re
from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from carcensus.errors import InputError
from carcensus.tables.columns import find_column, parse_numbers, refuse_cell
from carcensus.tables.read import read_table

ENDS = ["x1", "y1", "x2", "y2"]

Line = Sequence[float] | str | Path | None


def resolve_lines(line: Line, cameras: pd.DataFrame, connection: duckdb.DuckDBPyConnection) -> pd.DataFrame:
    """A row for each line of each camera, with its ends in pixels, beside the camera's own columns."""
    if line is None:
        lines = _across_traffic(connection.sql("SELECT * FROM journeys WHERE moved").df(), cameras)
    elif isinstance(line, Path) or (isinstance(line, str) and not re.fullmatch(r"[-+\d.,;\s]*", line)):
        known = connection.sql("SELECT DISTINCT camera FROM stretches").df()["camera"]
        lines = _from_table(line, cameras, known)
    else:
        lines = cameras[["camera"]].assign(line="line", **dict(zip(ENDS, _typed(line), strict=True)))
    lines = lines.merge(cameras[["camera", "width", "height", "heading_deg"]], on="camera")
    ends, limits = lines[ENDS].to_numpy(float), np.tile(lines[["width", "height"]].to_numpy(float), 2)
    ends = np.where(((ends >= 0) & (ends <= 1)).all(axis=1, keepdims=True), ends * limits, ends)
    for each, end, limit in zip(lines.itertuples(), ends, limits, strict=True):
        if np.array_equal(end[:2], end[2:]):
            raise InputError(f"a line needs two different ends; got {each.x1:g},{each.y1:g} twice")
        if (end < -0.05 * limit).any() or (end > 1.05 * limit).any():
            raise InputError(
                f"the line {','.join(f'{value:g}' for value in end)} leaves the picture of camera "
                f"{each.camera!r}, which is {each.width} by {each.height} pixels"
            )
    lines[ENDS] = ends
    return lines


def _typed(line: Sequence[float] | str) -> list[float]:
    try:
        ends = [
            float(each) for each in (re.split(r"[,;\s]+", line.strip()) if isinstance(line, str) else line)
        ]
    except (TypeError, ValueError):
        ends = []
    if len(ends) != len(ENDS) or not np.isfinite(ends).all():
        raise InputError(f"a line is four numbers, x1,y1,x2,y2, or a table of lines; got {line!r}")
    return ends


def _from_table(path: str | Path, cameras: pd.DataFrame, known: pd.Series) -> pd.DataFrame:
    table = read_table(path, expect=[*ENDS, "camera", "line"])
    lines = pd.DataFrame({end: parse_numbers(table[find_column(table, end)], grouped=False) for end in ENDS})
    for end in ENDS:
        if lines[end].isna().any():
            refuse_cell(table[find_column(table, end)], lines[end].isna(), "is not a number")
    numbered = "line " + pd.Series(range(1, len(table) + 1), index=table.index).astype(str)
    name = find_column(table, "line", "name", required=False)
    lines["line"] = table[name].fillna(numbered) if name else numbered
    if camera := find_column(table, "camera", required=False):
        if (unknown := ~table[camera].isin(known)).any():
            refuse_cell(
                table[camera], unknown, f"is not one of the survey's cameras ({', '.join(known[:20])})"
            )
        lines = lines.assign(camera=table[camera])[table[camera].isin(cameras["camera"])]
    else:
        lines = lines.merge(cameras[["camera"]], how="cross")
    if lines.empty:
        raise InputError(f"{path} has no line for {', '.join(cameras['camera'])}")
    if (repeated := lines.duplicated(["camera", "line"])).any():
        raise InputError(f"{path} has two lines named {lines['line'][repeated].iloc[0]!r} for one camera")
    return lines[["camera", "line", *ENDS]]


def _across_traffic(journeys: pd.DataFrame, cameras: pd.DataFrame) -> pd.DataFrame:
    """A level or upright line, whichever the traffic crosses, where the most tracks span it."""
    lines = []
    for each in cameras.itertuples():
        moves = journeys[journeys["camera"] == each.camera]
        level = moves["dy"].abs().sum() >= moves["dx"].abs().sum()
        first, travel, side = (
            (moves["y"], moves["dy"], each.height) if level else (moves["x"], moves["dx"], each.width)
        )
        starts, ends = np.sort(np.minimum(first, first + travel)), np.sort(np.maximum(first, first + travel))
        shares = np.arange(2, 19) / 20
        spanning = starts.searchsorted(shares * side) - ends.searchsorted(shares * side)
        good = shares[spanning >= 0.8 * spanning.max()]
        share = good[np.abs(good - 0.5).argmin()]
        lines.append((each.camera, "middle", *((0, share, 1, share) if level else (share, 0, share, 1))))
    return pd.DataFrame(lines, columns=["camera", "line", *ENDS])
