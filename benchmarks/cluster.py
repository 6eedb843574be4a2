"""A two-node Ray cluster against a local scan on two cores: `python -m benchmarks.cluster PHOTOS [COUNT]`.

Both use the real models. The rate is taken while both workers are busy, so it leaves out starting up.
CPU time (read with psutil) covers every process, Ray's own included. It is the figure to trust on a machine
that is doing other work.
"""

import os
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from carcensus.imagery.inputs import list_inputs
from carcensus.survey.scan import scan
from carcensus.survey.store import Survey
from carcensus.vision.recogniser import Recogniser, Sightings
from tests.survey.standin import content
from tests.survey.two_nodes import two_nodes

WARM_UP_PHOTOS = 3


class Logged(Recogniser):
    """Notes when each worker finishes a photo."""

    def __init__(self, log: Path, **options: Any) -> None:
        super().__init__(**options)
        self._log = log

    def look(self, *arguments: Any, **options: Any) -> Sightings:
        sightings = super().look(*arguments, **options)
        with self._log.open("a") as file:
            print(os.getpid(), time.time(), file=file)
        return sightings


def cpu_seconds() -> float:
    """Of this process and all that descend from it."""
    this = psutil.Process()
    total = 0.0
    for process in [this, *this.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def measured(name: str, photos: list, folder: Path, **options: Any) -> tuple[Survey, float, float]:
    """The survey, with the wall and CPU seconds that a photo took in the steady state."""
    log, samples, done = folder / f"{name}.log", [], threading.Event()

    def sample() -> None:
        while not done.wait(1):
            samples.append((time.time(), cpu_seconds()))

    threading.Thread(target=sample, daemon=True).start()
    summary = scan(photos, folder / name, make_recogniser=partial(Logged, log), workers=2, **options)
    done.set()
    looks = pd.read_csv(log, sep=" ", names=["worker", "at"])
    by_worker = looks.groupby("worker")["at"]
    start, end = by_worker.nth(WARM_UP_PHOTOS).max(), by_worker.max().min()
    count = looks["at"].between(start, end, inclusive="right").sum()
    wall, cpu = (end - start) / count, np.ptp(np.interp([start, end], *np.transpose(samples))) / count
    print(
        f"{name:<6} {1 / wall:6.2f} photos/s {1000 * cpu:6.0f} core-ms a photo, over {count} photos",
        flush=True,
    )
    return summary.survey, wall, cpu


def main(photos_folder: str, count: str = "300") -> None:
    photos = [item for item in list_inputs([photos_folder]) if item.media == "photo"][: int(count)]
    with tempfile.TemporaryDirectory() as scratch:
        local, local_wall, local_cpu = measured("local", photos, Path(scratch))
        with two_nodes() as (cluster, _):
            spread, ray_wall, ray_cpu = measured("ray", photos, Path(scratch), ray=cluster.address)
        print(f"Ray/local: {local_wall / ray_wall:.0%} by the clock, {local_cpu / ray_cpu:.0%} by CPU time")
        print(f"Same rows: {content(local) == content(spread)}")
        size_kb = sum(shard.size for shard in local.shards()) / len(photos) / 1000
        print(f"Stored: {size_kb:.1f} kB a photo, {local.count('cars') / len(photos):.1f} rows of cars")


if __name__ == "__main__":
    main(*sys.argv[1:])
