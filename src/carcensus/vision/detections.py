"""The vehicles of one frame, as parallel arrays."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

KINDS = ("car", "truck", "bus", "motorcycle")
COLOURS = (
    "black", "white", "silver", "grey", "blue", "red", "green",
    "brown", "beige", "gold", "yellow", "orange", "purple", "pink",
)  # fmt: skip
EMBEDDING_SIZE = 768
TOP_CLASSES = 20
MIN_NAMED_PX = 50
"""Smaller vehicles are counted but not named. Size is the square root of the box's area."""
DEFAULT_MIN_P = 0.5
"""The P(car) from which a box is shown as a vehicle. Expected counts use weaker boxes too."""


@dataclass(frozen=True)
class _Rows:
    """Arrays that share their first axis."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: NDArray | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )


@dataclass(frozen=True)
class Detections(_Rows):
    """Where the vehicles are."""

    boxes: NDArray[np.float32]
    """(n, 4) x1, y1, x2, y2. Across a panorama's seam, x2 runs past the width."""
    p_car: NDArray[np.float32]
    """Calibrated probability that the box is a vehicle."""
    kind: NDArray[np.int64]
    """Index into KINDS."""

    @property
    def size_px(self) -> NDArray[np.float32]:
        return box_sizes(self.boxes)


@dataclass(frozen=True)
class Appearance(_Rows):
    """What vehicles look like, before any fleet prior. The row of one not looked at is all zero."""

    embedding: NDArray[np.float32]
    """(n, EMBEDDING_SIZE), unit length."""
    named: NDArray[np.bool_]
    """Whether the crop can be read and is of a kind that the catalog holds."""
    quality: NDArray[np.float32]
    """Probability that the crop shows a car's exterior well enough to read."""
    top_classes: NDArray[np.int32]
    """(n, TOP_CLASSES) catalog rows, likeliest first."""
    top_p: NDArray[np.float32]
    """(n, TOP_CLASSES) their probabilities under a flat prior; the rest of the mass is 1 - the sum."""
    colour_p: NDArray[np.float32]
    """(n, len(COLOURS)); all zero where colour cannot be seen."""


def box_sizes(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """The square root of each box's area."""
    return np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))


def intersections(first: NDArray, second: NDArray) -> NDArray:
    """(n, m) areas shared by two sets of boxes."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.prod(sides.clip(0), axis=2)


def iou(first: NDArray, second: NDArray) -> NDArray:
    """(n, m) intersection over union of two sets of boxes."""
    shared = intersections(first, second)
    return shared / np.maximum(box_sizes(first)[:, None] ** 2 + box_sizes(second) ** 2 - shared, 1e-9)
