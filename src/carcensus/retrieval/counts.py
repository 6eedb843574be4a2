"""Traffic counts: crossings of a line, from stored tracks."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from carcensus.errors import InputError
from carcensus.retrieval.lines import Line, resolve_lines
from carcensus.survey.store import Survey, open_survey
from carcensus.survey.tracks import bearing_deg, chosen_cameras, connect_footage, direction_names
from carcensus.tables.write import table_format, write_table
from carcensus.video.marks import ENDS
from carcensus.vision.detections import DEFAULT_MIN_P, KINDS

DEAD_BAND = 0.3
"""A vehicle has changed sides once its centre is this share of its own length past the line."""
MAX_LISTED_GAP_S = 86_400
PEAK_STEP_S = 900
MIN_PEAK_COVERAGE = 0.95

# A crossing is two successive firm positions on opposite sides. Its time and place are those of the last
# step over the line between them. A track's two ends are firm too, so that one cut short still counts.
_CROSSINGS = """
    WITH placed AS (
        SELECT track_id, clock_s, seen_at, path, time_s,
            (x - $x) * $nx + (y - $y) * $ny AS across, (x - $x) * $ny - (y - $y) * $nx AS along,
            abs(across) > $band * (abs($nx) * width + abs($ny) * height) AS clear
        FROM positions WHERE camera = $camera AND track_id IN (SELECT track_id FROM travellers)
    ), stepped AS (
        SELECT *, across > 0 AS side, lag(across) OVER track AS before, across / (across - before) AS back,
            clear OR before IS NULL OR lead(clock_s) OVER track IS NULL AS firm,
            along + back * (lag(along) OVER track - along) AS at_along,
            back * (clock_s - lag(clock_s) OVER track) AS ago_s
        FROM placed WINDOW track AS (PARTITION BY track_id ORDER BY clock_s, time_s)
    ), firm AS (
        SELECT track_id, clock_s, side FROM stepped WHERE firm
        QUALIFY side != lag(side) OVER (PARTITION BY track_id ORDER BY clock_s, time_s)
    )
    SELECT firm.track_id, firm.side, kind, step.clock_s - ago_s AS crossed_s, path,
        seen_at - to_milliseconds((1000 * ago_s)::BIGINT) AS crossed_at, greatest(time_s - ago_s, 0) AS time_s
    FROM firm ASOF JOIN (FROM stepped WHERE side != (before > 0)) AS step
        ON firm.track_id = step.track_id AND firm.clock_s >= step.clock_s
    JOIN travellers ON travellers.track_id = firm.track_id
    WHERE at_along BETWEEN 0 AND $length
    QUALIFY row_number() OVER (PARTITION BY firm.track_id, firm.side ORDER BY crossed_s) = 1
    ORDER BY crossed_s, firm.track_id
"""


@dataclass(frozen=True)
class Counts:
    """Traffic counts, and the vehicles behind them."""

    table: pd.DataFrame
    """A row for each camera, line, interval and direction, with a column for each kind and `total`.

    `coverage` is the share of the interval that was filmed. With none, the counts are missing, not zero.
    `start` is the local time, where known, and `start_s` counts from the camera's first interval.
    """
    crossings: pd.DataFrame
    """A row for each vehicle counted: its interval, `track_id`, and the file and time that show it."""
    peak_hours: pd.DataFrame
    """Each line's busiest four quarter-hours in a row, in both directions, of those fully filmed."""
    lines: pd.DataFrame
    """The lines used, in pixels. Save the table to use them again."""

    def to_dict(self) -> dict[str, Any]:
        """The tables as lists of records, ready for JSON."""
        return {
            name: json.loads(table.to_json(orient="records", date_format="iso"))
            for name, table in vars(self).items()
        }

    def _repr_html_(self) -> str:
        return self.table.to_html()


def count(
    survey: Survey | str | Path,
    *,
    line: Line = None,
    camera: str | None = None,
    interval_min: float = 15,
    output: str | Path | None = None,
    crossings_output: str | Path | None = None,
) -> Counts:
    """Count the vehicles that cross a line, by interval, direction and kind. No video is read.

    `line` is x1, y1, x2, y2 in pixels, or in shares of the picture if all lie from 0 to 1. It may also be a
    table with those columns and optionally `camera` and `line` (a name). By default each camera gets one
    line across its traffic. `camera` picks one camera. `output` and `crossings_output` save the two tables.
    A vehicle counts at most once in each direction, however long it waits on the line.
    """
    if not 1 / 60 <= interval_min <= 1440:
        raise InputError(f"interval_min must be from 1/60 (a second) to 1440 (a day); got {interval_min}")
    for path in filter(None, (output, crossings_output)):
        table_format(path)
    survey = open_survey(survey).snapshot()
    with connect_footage(survey) as connection:
        lines = resolve_lines(line, chosen_cameras(survey, camera), connection)
        connection.execute(
            "CREATE TEMP TABLE travellers AS SELECT track_id, kind FROM journeys WHERE moved AND p_car >= ?",
            [DEFAULT_MIN_P],
        )
        parts = [_count_line(each, connection, 60 * interval_min) for _, each in lines.iterrows()]
    table, crossings, peak_hours = (
        pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)
    )
    counts = Counts(table, crossings, peak_hours, lines[["camera", "line", *ENDS]])
    metadata = {
        "survey": survey.location,
        "interval_min": interval_min,
        "lines": counts.lines.to_dict("records"),
    }
    for saved, target in ((table, output), (crossings, crossings_output)):
        if target:
            write_table(saved, target, metadata=metadata)
    return counts


def _count_line(
    line: pd.Series, connection: duckdb.DuckDBPyConnection, interval_s: float
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    length = math.hypot(line.x2 - line.x1, line.y2 - line.y1)
    nx, ny = (line.y1 - line.y2) / length, (line.x2 - line.x1) / length
    geometry = {"x": line.x1, "y": line.y1, "nx": nx, "ny": ny, "length": length, "band": DEAD_BAND}
    crossings = connection.execute(_CROSSINGS, geometry | {"camera": line.camera}).df()
    forward_deg = bearing_deg(nx, ny, line.heading_deg) + 1e-6  # a diagonal line still gets opposite names
    names = direction_names([forward_deg + 180, forward_deg], [line.heading_deg] * 2)
    crossings["direction"] = pd.Series(names[crossings["side"].to_numpy(int)], dtype="str")
    stretches = connection.execute("FROM stretches WHERE camera = ? ORDER BY from_s", [line.camera]).df()

    intervals, place = _intervals(stretches, crossings["crossed_s"], interval_s)
    tally = np.zeros((len(intervals), 2, len(KINDS)), int)
    np.add.at(
        tally, (place, crossings["side"].to_numpy(int), pd.Index(KINDS).get_indexer(crossings["kind"])), 1
    )
    numbers = pd.DataFrame(tally.reshape(-1, len(KINDS)), columns=KINDS, dtype="Int64")
    numbers["total"] = numbers.sum(axis=1)
    table = intervals.loc[intervals.index.repeat(2)].reset_index(drop=True)
    coverage = table.pop("coverage")
    numbers[(coverage == 0) & (numbers["total"] == 0)] = pd.NA
    table = table.assign(direction=np.tile(names, len(intervals))).join(numbers).assign(coverage=coverage)
    shown = ["direction", "kind", "track_id", "crossed_at", "path", "time_s"]
    behind = intervals.iloc[place][["start", "start_s"]].reset_index(drop=True).join(crossings[shown])
    results = table, behind, _peak_hour(stretches, crossings["crossed_s"])
    for result in results:
        result.insert(0, "camera", line.camera)
        result.insert(1, "line", line.line)
    return results


def _intervals(
    stretches: pd.DataFrame, times_s: pd.Series, interval_s: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """The intervals that a camera's footage spans, aligned to its clock, and the one that holds each time."""
    begins, ends, offsets = (stretches[name].to_numpy(float) for name in ("from_s", "to_s", "offset_s"))
    # A long pause between two studies is left out, not listed as thousands of missing intervals.
    breaks = np.flatnonzero(begins[1:] - ends[:-1] > MAX_LISTED_GAP_S)
    firsts, lasts = begins[np.append(0, breaks + 1)], ends[np.append(breaks, -1)] - 0.05
    spans = (np.column_stack([firsts, np.maximum(firsts, lasts)]) + offsets[0]) // interval_s
    starts = np.unique(np.concatenate([np.arange(a, b + 1) for a, b in spans])) * interval_s - offsets[0]
    knots = np.maximum.accumulate(np.column_stack([begins, ends]).ravel())
    filmed = np.append(0, np.cumsum(np.diff(knots) * (np.arange(len(knots) - 1) % 2 == 0)))
    covered_s = np.interp(starts + interval_s, knots, filmed) - np.interp(starts, knots, filmed)
    local_s = starts + offsets[(begins.searchsorted(starts + min(interval_s / 2, 60)) - 1).clip(0)]
    start = pd.Series(pd.to_datetime(np.round(local_s * 1000), unit="ms")).where(
        np.full(len(starts), stretches["taken_at"].notna().all())
    )
    table = pd.DataFrame({"start": start, "start_s": starts - starts[0], "coverage": covered_s / interval_s})
    return table.round({"coverage": 4}), (starts.searchsorted(times_s, side="right") - 1).clip(0)


def _peak_hour(stretches: pd.DataFrame, times_s: pd.Series) -> pd.DataFrame:
    quarters, place = _intervals(stretches, times_s, PEAK_STEP_S)
    totals = pd.Series(np.bincount(place, minlength=len(quarters)))
    whole = (quarters["coverage"].rolling(4).min() >= MIN_PEAK_COVERAGE) & (
        quarters["start_s"].diff(3) == 3 * PEAK_STEP_S
    )
    hours = quarters[["start", "start_s"]].shift(3).assign(total=totals.rolling(4).sum())
    hours["peak_hour_factor"] = (hours["total"] / (4 * totals.rolling(4).max())).round(3)
    return hours[whole].nlargest(1, "total").astype({"total": int})
