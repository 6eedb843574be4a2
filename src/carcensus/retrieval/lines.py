"""Count lines: the user's own, or one put across the middle of the traffic."""

import duckdb
import numpy as np
import pandas as pd

from carcensus.errors import InputError
from carcensus.video.marks import ENDS, Marks, in_pixels, read_marks

Line = Marks | None


def resolve_lines(line: Line, cameras: pd.DataFrame, connection: duckdb.DuckDBPyConnection) -> pd.DataFrame:
    """A row for each line of each camera, with its ends in pixels, beside the camera's own columns."""
    if line is None:
        lines = _across_traffic(connection.sql("SELECT * FROM journeys WHERE moved").df(), cameras)
    else:
        known = connection.sql("SELECT DISTINCT camera FROM stretches ORDER BY camera").df()["camera"]
        lines = read_marks(line, "line", list(cameras["camera"]), list(known)).rename(
            columns={"name": "line"}
        )
    if (repeated := lines.duplicated(["camera", "line"])).any():
        raise InputError(f"{line} has two lines named {lines['line'][repeated].iloc[0]!r} for one camera")
    lines = lines.merge(cameras[["camera", "width", "height", "heading_deg"]], on="camera")
    lines[ENDS] = [in_pixels(each[ENDS], (each.width, each.height), "line") for _, each in lines.iterrows()]
    return lines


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
