"""A whole `scan` of street-bdd dev beside the Plain and Tuned baselines, in one run on a quiet machine.

python -m venv /tmp/baselines && /tmp/baselines/bin/pip install -r benchmarks/baselines/requirements.txt
python -m benchmarks.speed /tmp/baselines/bin/python

carcensus is timed as a command, start-up and writing included. The baselines are timed warm.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import carcensus
from benchmarks import datasets
from carcensus.training.boxed import BoxedPicture
from carcensus.vision.detections import MIN_NAMED_PX, box_sizes
from carcensus.vision.recogniser import QUALITIES, Recogniser


def typical(frames: list[BoxedPicture], count: int) -> list[BoxedPicture]:
    """`count` frames spread evenly from the emptiest to the busiest, so they hold the set's mean of cars."""
    ordered = sorted(frames, key=lambda frame: (box_sizes(frame.boxes) >= MIN_NAMED_PX).sum())
    return [ordered[int((step + 0.5) * len(frames) / count)] for step in range(min(count, len(frames)))]


def baseline(python: str, name: str, frames: list[BoxedPicture]) -> dict:
    job = [
        {"path": str(frame.path), "boxes": frame.boxes[box_sizes(frame.boxes) >= MIN_NAMED_PX].tolist()}
        for frame in frames
    ]
    script = Path(__file__).parent / "baselines" / f"{name}.py"
    printed = subprocess.check_output([python, script], input=json.dumps(job), text=True)
    return json.loads(printed.splitlines()[-1]) | {"images": len(frames)}


def command(*arguments: object, cores: set[int] | None = None) -> dict:
    started = time.perf_counter()
    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or own_cores)
    child = subprocess.Popen(
        [sys.executable, "-m", "carcensus", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    os.sched_setaffinity(0, own_cores)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return {"seconds": time.perf_counter() - started, "peak GB": usage.ru_maxrss / 1e6}


def scan(frames: list[BoxedPicture], quality: str, *, cores: set[int] | None = None) -> dict:
    command("identify", frames[0].path, "--quality", quality)  # downloads and compiles, once
    with tempfile.TemporaryDirectory() as folder:
        timing = command(
            "scan", *(frame.path for frame in frames), "-o", folder, "--quality", quality, cores=cores
        )
        cars = carcensus.Survey(folder).read("cars", ["embedding"]).embedding.notna().sum()
    return timing | {"images": len(frames), "cars": cars}


def crop_core_ms(frames: list[BoxedPicture], quality: str) -> float:
    """Make, model and colour of one labelled vehicle, at the sizes that the street gives."""
    crops = [
        picture.crop(box.tolist())
        for frame, picture in zip(frames, map(BoxedPicture.open, frames), strict=True)
        for box in frame.boxes[box_sizes(frame.boxes) >= MIN_NAMED_PX]
    ]
    recogniser, sizes_px = Recogniser(quality=quality, workers=1), [np.sqrt(np.prod(c.size)) for c in crops]
    recogniser.describe(crops[:4], sizes_px[:4])
    started = time.process_time()
    recogniser.describe(crops, sizes_px)
    return 1000 * (time.process_time() - started) / len(crops)


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("baseline_python")
    options.add_argument(
        "--slow-frames", type=int, default=20, help="frames for Tuned and `best`; Plain gets half"
    )
    given = options.parse_args()
    frames = datasets.dev_frames(given.data / "street-bdd")
    few = typical(frames, given.slow_frames)
    rows = {"plain": baseline(given.baseline_python, "plain", typical(frames, given.slow_frames // 2))}
    rows["tuned"] = baseline(given.baseline_python, "tuned", few)
    rows |= {quality: scan(frames if quality == "fast" else few, quality) for quality in QUALITIES}
    rows["fast, one core"] = scan(frames, "fast", cores={min(os.sched_getaffinity(0))})
    rows["fast"]["core-ms a crop"] = crop_core_ms(few, "fast")
    rows["best"]["core-ms a crop"] = crop_core_ms(few[::4], "best")
    table = pd.DataFrame(rows).T.infer_objects()
    rate = table.images / table.seconds
    table = table.assign(**{"cars an image": table.cars / table.images, "images/s": rate})
    table = table.assign(**{"x plain": rate / rate["plain"], "x tuned": rate / rate["tuned"]})
    print(table.round(2).to_string(na_rep=""))
    print(f"identify, one photo: {command('identify', few[len(few) // 2].path)['seconds']:.1f} s")
    print(f"--help: {command('--help')['seconds']:.2f} s")


if __name__ == "__main__":
    main()
