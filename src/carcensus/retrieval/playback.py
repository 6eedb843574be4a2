"""A camera's footage played again across its files, with the stored boxes of each frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from carcensus.imagery.frame import Frame
from carcensus.video.indexing import BOX, STRETCH_S
from carcensus.video.reader import Video

MAX_SIDE_PX = 1280
FRAMES_PER_S = 15.0


@dataclass(frozen=True, slots=True)
class Moment:
    clock_s: float
    seen_at: pd.Timestamp
    """Local time; NaT if the camera has no clock."""
    frame: Frame
    track_ids: list[str]
    boxes: NDArray[np.float64]

    @property
    def stamp(self) -> str:
        return f"{self.clock_s:.1f} s" if pd.isna(self.seen_at) else f"{self.seen_at:%Y-%m-%d %H:%M:%S}"


def play(connection: duckdb.DuckDBPyConnection, camera: str, from_s: float, to_s: float) -> Iterator[Moment]:
    """The frames between two times on the clock of `connect_footage`. Gaps in the footage are skipped."""
    query = "FROM stretches WHERE camera = ? AND to_s > ? AND from_s < ? ORDER BY from_s"
    for each in connection.execute(query, [camera, from_s, to_s]).df().itertuples():
        # A standing vehicle has rows only at the ends of its wait, which may lie outside this stretch.
        positions = connection.execute(
            "FROM positions WHERE camera = ? AND clock_s BETWEEN ? AND ? ORDER BY clock_s",
            [camera, each.from_s - STRETCH_S, each.to_s + STRETCH_S],
        ).df()
        paths = {key: rows[["clock_s", *BOX]].to_numpy(float) for key, rows in positions.groupby("track_id")}
        shift_s = each.from_s - each.start_s
        with Video(each.path) as video:
            for sample in video.samples(start_s=max(from_s - shift_s, each.start_s), per_s=FRAMES_PER_S):
                clock_s = sample.time_s + shift_s
                if clock_s >= min(to_s, each.to_s):
                    break
                shown = {
                    key: path
                    for key, path in paths.items()
                    if path[0, 0] - 0.05 <= clock_s <= path[-1, 0] + 0.05
                }
                boxes = [
                    [np.interp(clock_s, path[:, 0], side) for side in path.T[1:]] for path in shown.values()
                ]
                seen_at = each.taken_at + pd.Timedelta(seconds=sample.time_s - each.start_s)
                frame = sample.frame(max_side=MAX_SIDE_PX)
                yield Moment(clock_s, seen_at, frame, list(shown), np.reshape(boxes, (-1, 4)))
