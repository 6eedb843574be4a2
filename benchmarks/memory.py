"""A scan's peak memory against the number of photos: `python -m benchmarks.memory [PHOTOS...]`.

The photos are tiny and a stand-in replaces the networks, whose memory is fixed. Everything else is real, and
each photo gives rows as heavy as a busy street's, committed in batches of the size that two cores make.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from carcensus.survey import recorder
from carcensus.vision.detections import EMBEDDING_SIZE, Detections
from carcensus.vision.recogniser import Sightings
from tests.survey.standin import StandIn, paint_folder, quick_scan

CARS_A_PHOTO = 12
PHOTOS_A_BATCH = 64


class BusyStreet(StandIn):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        ones = np.ones(CARS_A_PHOTO, np.float32)
        found = Detections(np.outer(ones, np.float32([0, 0, 80, 60])), ones, np.zeros(CARS_A_PHOTO, int))
        appearance = self.score(np.ones((CARS_A_PHOTO, EMBEDDING_SIZE), np.float32), found.size_px)
        self._seen = Sightings(found, appearance, [None] * CARS_A_PHOTO, ones, ones)

    def look(self, *_: Any, **__: Any) -> Sightings:
        return self._seen


def measure(photos: Path, output: Path) -> str:
    recorder.MAX_PENDING = PHOTOS_A_BATCH
    summary = quick_scan(photos, output, make_recogniser=BusyStreet)
    stored_mb = sum(shard.size for shard in summary.survey.shards()) / 1e6
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{summary.ok:>8,} {stored_mb:>10.0f} {peak_mb:>8.0f}"


def main(sizes: list[int]) -> None:
    print(f"{'photos':>8} {'stored MB':>10} {'peak MB':>8}")
    for size in sizes:
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, get_context("spawn")) as process,
        ):
            photos = paint_folder(Path(scratch, "photos"), range(size))
            print(process.submit(measure, photos, Path(scratch, "survey")).result(), flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [300, 3_000, 30_000])
