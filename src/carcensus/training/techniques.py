"""The papers' ways of making a training set resemble street imagery, and the crops that they act on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from carcensus.imagery import geometry
from carcensus.parallel import map_in_order
from carcensus.training.augment import shrunk
from carcensus.training.examples import open_frame
from carcensus.training.labelled import BOX
from carcensus.vision.detections import MIN_NAMED_PX, iou
from carcensus.vision.recogniser import CROP_MARGIN

TECHNIQUES: tuple[str, ...] = ("street-weighting", "resolution-matching", "iou-jitter", "blur")
STREET_WEIGHT = 10
SIZE_BINS = 35
MIN_MEASURED = 20
TYPICAL_SIZES_PX = np.geomspace(MIN_NAMED_PX, 200, 200)
"""Their median, 100 px, is about that of the named vehicles in dashcam frames."""
TYPICAL_OVERLAPS = np.linspace(0.65, 0.95, 31)
KEPT_SIDE_PX, KEPT_CROPS = 320, 4000
"""No network reads more pixels than this. The crops kept in memory take at most 1.6 GB, and usually half."""


@dataclass(frozen=True)
class Techniques:
    """Which of TECHNIQUES are on. The user's measurements, if there are enough, replace typical ones."""

    chosen: Collection[str] = TECHNIQUES
    street_sizes_px: NDArray = field(default_factory=lambda: np.zeros(0))
    overlaps: NDArray = field(default_factory=lambda: np.zeros(0))
    """The IoU of the detector's boxes with the true ones."""

    def street_size_px(self, rng: np.random.Generator) -> float:
        """A draw from Gebru et al.'s histogram of the street boxes' sizes."""
        sizes = self.street_sizes_px[self.street_sizes_px >= MIN_NAMED_PX]
        counts, edges = np.histogram(sizes if len(sizes) >= MIN_MEASURED else TYPICAL_SIZES_PX, SIZE_BINS)
        chosen = rng.choice(SIZE_BINS, p=counts / counts.sum())
        return rng.uniform(edges[chosen], edges[chosen + 1])

    def overlap(self, rng: np.random.Generator) -> float:
        return rng.choice(self.overlaps if len(self.overlaps) >= MIN_MEASURED else TYPICAL_OVERLAPS)


def jittered(box: NDArray, overlap: float, rng: np.random.Generator) -> NDArray:
    """The box with its sides moved at random, until its IoU with the original is about `overlap`."""
    direction = rng.normal(size=4)
    steps = np.linspace(0, 0.49, 200)[:, None] * direction / np.abs(direction).max()
    moved = box + steps * np.tile(box[2:] - box[:2], 2)
    return moved[np.abs(iou(moved, box[None])[:, 0] - overlap).argmin()]


def blurred(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Nafzi et al.'s imitation of video: blurred, then scaled down."""
    soft = crop.filter(ImageFilter.GaussianBlur(rng.uniform(0.002, 0.01) * max(crop.size)))
    scale = rng.uniform(0.4, 1)
    return soft.resize([max(round(side * scale), 1) for side in crop.size], Image.Resampling.BILINEAR)


class Crops(Sequence):
    """The crops of examples that `look_at` has placed, read as they are needed."""

    def __init__(self, examples: pd.DataFrame, techniques: Techniques) -> None:
        self._examples, self._techniques = list(examples.itertuples()), techniques
        self._kept = lru_cache(KEPT_CROPS)(self._cut)
        street = examples.street.to_numpy()
        weights = np.where(street & ("street-weighting" in techniques.chosen), STREET_WEIGHT, 1)
        self.weights = weights / weights.mean()
        self.alterable = ("blur" in techniques.chosen) | np.where(
            street, "iou-jitter" in techniques.chosen, "resolution-matching" in techniques.chosen
        )

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, row: Any) -> Any:
        return self._kept(int(row))

    def altered(self, row: int, rng: np.random.Generator) -> Image.Image:
        """A street example reframed as the detector might, or a product photo shrunk to a street's size."""
        chosen, street = self._techniques.chosen, self._examples[row].street
        if street and "iou-jitter" in chosen:
            crop, changed = self._cut(row, rng), True
        elif not street and "resolution-matching" in chosen:
            crop, size_px = self[row], self._techniques.street_size_px(rng)
            changed = size_px**2 < crop.width * crop.height
            crop = shrunk(crop, size_px, rng) if changed else crop
        else:
            crop, changed = self[row], False
        return blurred(crop, rng) if "blur" in chosen and (not changed or rng.random() < 0.5) else crop

    def draw(
        self, among: NDArray[np.bool_], count: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.int64], list[Image.Image]]:
        """A batch of rows, drawn by weight, and their crops, of which half are altered."""
        chances = self.weights * among
        rows = rng.choice(len(self), count, p=chances / chances.sum())

        def seen(drawn: tuple[int, np.random.Generator]) -> Image.Image:
            row, own = drawn
            return self.altered(row, own) if own.random() < 0.5 else self[row]

        return rows, list(map_in_order(seen, zip(rows, rng.spawn(count), strict=True)))

    def _cut(self, row: int, jitter: np.random.Generator | None = None) -> Image.Image:
        example = self._examples[row]
        box = np.array([getattr(example, side) for side in BOX])
        box = jittered(box, self._techniques.overlap(jitter), jitter) if jitter else box
        crop = geometry.crop(open_frame(example), box, margin=CROP_MARGIN)
        crop.thumbnail((KEPT_SIDE_PX, KEPT_SIDE_PX))
        return crop
