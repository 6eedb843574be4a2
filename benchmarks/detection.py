"""Detector AP at IoU 0.5 on vehicles of 50 px or more, and how well P(car) is calibrated.

python -m benchmarks.detection [--quality fast best] [--model street base] [--fp32]
"""

import time

import numpy as np
import pandas as pd

from benchmarks import datasets
from carcensus.imagery.geometry import is_camera_car
from carcensus.imagery.photos import load_frame
from carcensus.parallel import map_in_order
from carcensus.training.boxed import BoxedPicture
from carcensus.training.metrics import average_precision, calibration_error, matches
from carcensus.vision.detections import KINDS, MIN_NAMED_PX, Detections, box_sizes
from carcensus.vision.recogniser import QUALITIES, Recogniser

SETS = ["street-bdd", "street-kitti"]


def measure(frames: list[BoxedPicture], recogniser: Recogniser) -> dict[str, float]:
    def detect(picture: BoxedPicture) -> Detections:
        frame = load_frame(picture.path.read_bytes())
        found = recogniser.detect(frame)
        return found[(found.kind != KINDS.index("motorcycle")) & ~is_camera_car(frame, found.boxes)]

    detect(frames[0])
    started = time.process_time()
    found = list(map_in_order(detect, frames))
    core_ms = 1000 * (time.process_time() - started) / len(frames)
    truths = [frame.boxes for frame in frames]
    every, hits = Detections.concatenate(found), np.concatenate(list(map(matches, found, truths))) >= 0
    large, true_sizes = every.size_px >= MIN_NAMED_PX, box_sizes(np.concatenate(truths))
    return {
        "AP": 100 * average_precision(found, truths),
        "AP 25-50 px": 100 * average_precision(found, truths, sizes_px=(25, MIN_NAMED_PX)),
        "ECE": calibration_error(every.p_car[large], hits[large]),
        "expected / true count": every.p_car[large].sum() / (true_sizes >= MIN_NAMED_PX).sum(),
        "core-ms": core_ms,
    }


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("--quality", nargs="+", default=QUALITIES, choices=QUALITIES)
    options.add_argument("--model", nargs="+", default=["street"])
    options.add_argument("--sets", nargs="+", default=SETS, choices=SETS)
    options.add_argument("--fp32", action="store_true")
    given = options.parse_args()
    table = {
        (name, quality, model): measure(
            datasets.dev_frames(given.data / name),
            Recogniser(quality=quality, model=model, int8=not given.fp32),
        )
        for name in given.sets
        for quality in given.quality
        for model in given.model
    }
    print(pd.DataFrame(table).T.round(3).to_string())


if __name__ == "__main__":
    main()
