"""The training pictures of the `street` pack. None is from a dev or test split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from carcensus.training.boxed import BoxedPicture
from carcensus.vision.detections import KINDS, MIN_NAMED_PX, box_sizes, intersections
from carcensus.vision.recogniser import CROP_MARGIN

BDD_SIZE = (1280, 720)
BDD_KINDS = {1: "bus", 2: "car", 3: "motorcycle", 6: "truck"}
HELD_OUT_FRAMES = 400


@dataclass(frozen=True)
class Sets:
    data: Path
    bdd: Path

    def labelled(self, name: str) -> pd.DataFrame:
        table = pd.read_csv(self.data / name / "labels.csv").query("split == 'train'")
        return table.assign(path=[self.data / name / path for path in table.path]).reset_index(drop=True)

    def frames(self, *, held_out: bool = False) -> list[BoxedPicture]:
        """Dashcam frames: a few to calibrate on, or the rest to train on."""
        paths = sorted(self.bdd.glob("train/images/*.jpg")) + sorted(self.bdd.glob("valid/images/*.jpg"))
        return [_frame(path) for path in (paths[-HELD_OUT_FRAMES:] if held_out else paths[:-HELD_OUT_FRAMES])]

    def street_crops(self, count: int, *, smallest_px: float, seed: int) -> list[Image.Image]:
        """Real crops, one a frame."""
        rng, frames, crops = np.random.default_rng(seed), self.frames(), []
        for frame in (frames[row] for row in rng.permutation(len(frames))):
            boxes = frame.boxes[box_sizes(frame.boxes) >= smallest_px]
            if len(boxes):
                box = rng.choice(boxes)
                margin = CROP_MARGIN * np.tile(box[2:] - box[:2], 2) * (-1, -1, 1, 1)
                crops.append(frame.open().crop(tuple((box + margin).clip(0, BDD_SIZE * 2))))
            if len(crops) == count:
                break
        return crops

    def backgrounds(self, count: int, *, seed: int) -> list[Image.Image]:
        """Patches of street that hold no vehicle."""
        rng, frames, patches = np.random.default_rng(seed), self.frames(), []
        while len(patches) < count:
            frame = frames[rng.integers(len(frames))]
            sides = rng.uniform(MIN_NAMED_PX, 300) * np.array([1.2, 0.8])
            corner = rng.uniform(0, BDD_SIZE - sides)
            box = np.r_[corner, corner + sides]
            if not intersections(box[None], frame.boxes).any():
                patches.append(frame.open().crop(tuple(box)))
        return patches


def _frame(path: Path) -> BoxedPicture:
    boxes, kinds = [], []
    for line in (path.parents[1] / "labels" / f"{path.stem}.txt").read_text().splitlines():
        label, *numbers = line.split()
        points = np.array(numbers, float).reshape(-1, 2) * BDD_SIZE
        if len(points) == 2:  # a centre and sides, where other rows are polygons
            points = points[0] + points[1] * [[-0.5], [0.5]]
        if int(label) in BDD_KINDS:
            boxes.append([*points.min(0), *points.max(0)])
            kinds.append(KINDS.index(BDD_KINDS[int(label)]))
    return BoxedPicture(path, BDD_SIZE, np.array(boxes, np.float32).reshape(-1, 4), np.array(kinds, int))
