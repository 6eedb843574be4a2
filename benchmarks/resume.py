"""Time and memory to resume a large survey: `python -m benchmarks.resume [IMAGES...]`.

The survey is simulated: each image has a URL, a position and one car. The scan is given a Parquet manifest
of them all, and ten new photos, which a stand-in for the networks examines. Each size has its own process.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from carcensus.imagery.frame import Capture
from carcensus.survey.rows import manifest_stamp
from tests.survey.standin import paint_folder, quick_scan

IMAGES_PER_BATCH = 5000
PLACE = Capture(lat=41.59, lon=-93.62)


def url(number: int) -> str:
    return f"s3://street-photos/des-moines/{number // 1000:05d}/{number:09d}.jpg"


def batches(size: int) -> Iterator[dict[str, pa.Table]]:
    for start in range(0, size, IMAGES_PER_BATCH):
        numbers = range(start, min(start + IMAGES_PER_BATCH, size))
        ids = pa.array(np.random.default_rng(start).bytes(8 * len(numbers)).hex(" ", 8).split())
        same = {
            "status": "ok",
            "media": "photo",
            "lat": PLACE.lat,
            "lon": PLACE.lon,
            "manifest_stamp": manifest_stamp(PLACE),
        }
        images = {"path": list(map(url, numbers)), "image_id": ids, "file_id": ids}
        images |= {name: pa.repeat(value, len(ids)) for name, value in same.items()}
        yield {"images": pa.table(images), "cars": pa.table({"image_id": ids, "p_car": np.ones(len(ids))})}


def simulate(folder: Path, size: int) -> None:
    survey = quick_scan(paint_folder(folder / "first", [0]), folder / "survey").survey
    with survey.writing() as writer:
        writer.append_all(batches(size))
    listed = survey.batches("images", ["path", "lat", "lon"])
    with pq.ParquetWriter(folder / "images.parquet", next(listed).schema) as manifest:
        for batch in listed:
            manifest.write_batch(batch)


def resume(folder: Path, size: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    new = paint_folder(folder / "new", range(1, 11))
    started = time.process_time()
    summary = quick_scan([folder / "images.parquet", new], folder / "survey")
    assert (summary.examined, summary.ok) == (10, size + 11)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(sizes: list[int]) -> None:
    print(f"{'images':>12} {'CPU s':>8} {'µs each':>8} {'peak MB':>8}")
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            simulate(folder, size)
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds, megabytes = process.submit(resume, folder, size).result()
        print(f"{size:>12,} {seconds:>8.1f} {1e6 * seconds / size:>8.1f} {megabytes:>8.0f}", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1_000_000, 10_000_000])
