"""Carry a box from frame to frame by what its contents look like, at a small share of a detection's cost.

Boxes here are in the pixels of `Sample.small`, and may reach outside the picture.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from carcensus.video.reader import Pixels

Boxes = NDArray[np.float64]
Patch = NDArray[np.float32]
Velocity = tuple[float, float, float]

SIDE = 16
"""A vehicle is compared as a square of this many cells."""
INNER = 0.85
"""The share of the box's sides that is compared. The rest is mostly road."""
MIN_CELLS = 6
MIN_CELL_PX = 0.35
MIN_MATCH = 0.6
STILL_MATCH = 0.95
CLEAR_MATCH = 0.8
"""Below this, something probably covers part of the vehicle."""
MAX_LOST_S = 0.65
MAX_LEAP_SIZES = 2.5
VELOCITY_SPAN_S = 0.4
MAX_SIZES_PER_S = 12.0
STANDING_SIZES_PER_S = 0.15
_COLOUR_COST = np.full(3, 1 / 900, np.float32)


def centres(boxes: Boxes) -> Boxes:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: Boxes) -> Boxes:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 1.0)


def sizes(boxes: Boxes) -> Boxes:
    return np.sqrt(sides(boxes).prod(axis=-1))


@dataclass(frozen=True, slots=True)
class Motion:
    """A box at one time, and how it is changing."""

    time_s: float
    box: Boxes
    velocity: Velocity | None = None
    """Sizes per second along x and y, and the relative growth per second; None where not known."""

    @classmethod
    def along(cls, times_s: Sequence[float] | Boxes, boxes: Sequence[Boxes] | Boxes) -> "Motion":
        """The motion at the last of some boxes, which may run backwards in time."""
        if len(times_s) < 2:
            return cls(times_s[-1], boxes[-1])
        earlier = np.abs(np.abs(np.subtract(times_s[:-1], times_s[-1])) - VELOCITY_SPAN_S).argmin()
        (x0, y0, size0), (x, y, size) = _place(boxes[earlier]), _place(boxes[-1])
        per = float(size0 * (times_s[-1] - times_s[earlier]))
        return cls(times_s[-1], boxes[-1], ((x - x0) / per, (y - y0) / per, (size - size0) / per))

    def continued(self, times_s: Boxes, boxes: Sequence[Boxes]) -> "Motion":
        """Like `along`, leaning on this motion while the boxes span too short a time to trust alone."""
        span_s = abs(times_s[-1] - times_s[0])
        if self.velocity is None or self.standing or span_s >= VELOCITY_SPAN_S:
            return Motion.along(times_s, boxes)
        before_s = times_s[-1] - math.copysign(VELOCITY_SPAN_S, times_s[-1] - times_s[0])
        return Motion.along([before_s, times_s[-1]], [self.at(before_s), boxes[-1]])

    @property
    def speed(self) -> float:
        """Sizes per second. An unknown speed is taken to be that of brisk traffic."""
        return MAX_SIZES_PER_S / 2 if self.velocity is None else math.hypot(*self.velocity)

    @property
    def standing(self) -> bool:
        return self.speed < STANDING_SIZES_PER_S

    def at(self, time_s: float) -> Boxes:
        """Where the box will be, or was. At a steady speed on the road, 1 / size is linear in time."""
        if self.velocity is None or self.standing:
            return self.box
        dx, dy, growth = (rate * (time_s - self.time_s) for rate in self.velocity)
        scale = 1 / max(1 - growth, 0.3)
        stride = _place(self.box)[2] * scale
        return np.add(_scaled(self.box.tolist(), scale), (dx * stride, dy * stride) * 2)


def _place(box: Boxes) -> tuple[float, float, float]:
    x1, y1, x2, y2 = box.tolist()
    return (x1 + x2) / 2, (y1 + y2) / 2, math.sqrt(max(x2 - x1, 1) * max(y2 - y1, 1))


class Pyramid:
    """A picture at halving sizes, so that a region of any size is sampled quickly and without aliasing."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [pixels]
        self.height, self.width = pixels.shape[:2]
        self.limits = np.array((self.width, self.height) * 2)

    def cells(self, x: float, y: float, wide: float, high: float, count: tuple[int, int]) -> Patch:
        """Sample count[0] by count[1] cells, each `wide` by `high`, from the corner x, y."""
        level = int(math.log2(max(wide * high, 1)) / 2 + 0.3)
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        grid = np.array([[wide, 0, x + wide / 2 - 0.5], [0, high, y + high / 2 - 0.5]]) / 2**level
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cells = cv2.warpAffine(self._levels[level], grid, count, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cells.astype(np.float32)

    def patch(self, box: Boxes) -> Patch:
        """What a box holds, as SIDE by SIDE cells."""
        return self.cells(*_grid(box.tolist()), (SIDE, SIDE))


def _grid(box: list[float]) -> tuple[float, float, float, float]:
    x1, y1, x2, y2 = _scaled(box, INNER)
    return x1, y1, max(x2 - x1, 1) / SIDE, max(y2 - y1, 1) / SIDE


def follow(motion: Motion, patch: Patch, pictures: Sequence[Pyramid], times_s: Boxes) -> tuple[Boxes, Patch]:
    """Follow a box from the first picture through the others, in either direction of time.

    Returns its boxes, NaN where it was lost, and its patch as it last looked.
    """
    frames, boxes = [0], [motion.box]
    for frame in range(1, len(pictures)):
        if frame - frames[-1] > 1 and (
            motion.velocity is None or abs(times_s[frame] - motion.time_s) > MAX_LOST_S
        ):
            break
        score, box = _step(motion, patch, pictures[frame], times_s[frame])
        leap = (
            motion.velocity is not None
            and motion.speed * abs(times_s[frame] - motion.time_s) > MAX_LEAP_SIZES
        )
        if score < (CLEAR_MATCH if motion.standing or leap else MIN_MATCH):
            continue
        if motion.velocity is None and not _leads_back(
            motion, box, pictures[frame], times_s[frame], pictures[0]
        ):
            break
        frames.append(frame)
        boxes.append(box)
        motion = motion.continued(times_s[frames], boxes)
        # A patch that learnt a pole would stay with it, and a standing one would leave with a passer-by.
        if score >= CLEAR_MATCH and not motion.standing:
            patch = 0.6 * patch + 0.4 * pictures[frame].patch(box)
    path = np.full((len(pictures), 4), np.nan)
    path[frames] = boxes
    return path, patch


def _leads_back(start: Motion, box: Boxes, picture: Pyramid, time_s: float, first: Pyramid) -> bool:
    """With no velocity to go by the search is wide, and may find a look-alike, which leads back elsewhere."""
    if np.abs(box - start.box).max() < 0.3 * sizes(box):
        return True
    back = _step(Motion(time_s, box), picture.patch(box), first, start.time_s)[1]
    return bool(np.abs(centres(back) - centres(start.box)).max() < 0.25 * sizes(back))


def _step(motion: Motion, patch: Patch, picture: Pyramid, time_s: float) -> tuple[float, Boxes]:
    step_s, known = abs(time_s - motion.time_s), motion.velocity is not None
    if (motion.standing or not known) and (
        score := _match(patch, picture, motion.box.tolist(), 0)[0]
    ) >= STILL_MATCH:
        return score, motion.box
    if known:
        reach, growth = min(0.12 + (0.5 + 0.3 * motion.speed) * step_s, 2), min(0.6 * step_s, 0.3)
    else:
        reach, growth = min(MAX_SIZES_PER_S * step_s, 3), min(1.5 * step_s, 0.6)
    expected, steps = motion.at(time_s).tolist(), int(growth / 0.15 + 0.5)
    scales = (math.exp(0.15 * step) for step in range(-steps, steps + 1))
    score, box = max(_match(patch, picture, _scaled(expected, scale), reach) for scale in scales)
    if score >= MIN_MATCH:
        smaller, same, larger = (
            _match(patch, picture, _scaled(box, scale), 0)[0] for scale in (1 / 1.1, 1, 1.1)
        )
        # Part of a covered vehicle says little about its size.
        box = _scaled(box, 1.1 ** (_peak(smaller, same, larger) * (1 if score >= CLEAR_MATCH else 0.3)))
    return score, np.array(box)


# From here on boxes are plain lists: NumPy's overhead on four numbers would outweigh the matching itself.


def _scaled(box: list[float], scale: float) -> list[float]:
    x1, y1, x2, y2 = box
    dx, dy = (x2 - x1) * (scale - 1) / 2, (y2 - y1) * (scale - 1) / 2
    return [x1 - dx, y1 - dy, x2 + dx, y2 + dy]


def _match(patch: Patch, picture: Pyramid, box: list[float], reach: float) -> tuple[float, list[float]]:
    """The best correlation within `reach` sizes of a box, and the box moved there."""
    x, y, wide, high = _grid(box)
    # Only the cells still in view are compared, so a vehicle is followed most of the way out.
    left, top = max(math.ceil(-x / wide), 0), max(math.ceil(-y / high), 0)
    right, bottom = min(int((picture.width - x) / wide), SIDE), min(int((picture.height - y) / high), SIDE)
    if min(right - left, bottom - top) < MIN_CELLS or wide * high < MIN_CELL_PX**2:
        return -1.0, box
    reach_px = reach * SIDE / INNER * math.sqrt(wide * high)
    across, down = math.ceil(reach_px / wide), math.ceil(reach_px / high)
    count = right - left + 2 * across, bottom - top + 2 * down
    window = picture.cells(x + (left - across) * wide, y + (top - down) * high, wide, high, count)
    scores = cv2.matchTemplate(window, patch[top:bottom, left:right], cv2.TM_CCOEFF_NORMED)
    if not reach:
        return float(scores[0, 0]), box
    if reach > 0.5:  # correlation ignores the mean colour, which tells apart the cars within a wide reach
        means = cv2.blur(window, (right - left, bottom - top), anchor=(0, 0))[
            : 2 * down + 1, : 2 * across + 1
        ]
        scores -= np.abs(means - patch[top:bottom, left:right].mean(axis=(0, 1))) @ _COLOUR_COST
    column, row = cv2.minMaxLoc(scores - _doubt(across, down))[3]
    dx = (
        column
        - across
        + (_peak(*scores[row, column - 1 : column + 2].tolist()) if 0 < column < 2 * across else 0)
    )
    dy = row - down + (_peak(*scores[row - 1 : row + 2, column].tolist()) if 0 < row < 2 * down else 0)
    return float(scores[row, column]), [
        at + by for at, by in zip(box, (dx * wide, dy * high) * 2, strict=True)
    ]


@lru_cache(256)
def _doubt(across: int, down: int) -> Patch:
    """What a match loses for being far from where it was expected."""
    x, y = np.linspace(-1, 1, 2 * across + 1), np.linspace(-1, 1, 2 * down + 1)
    return (0.15 * (x**2 + y[:, None] ** 2)).astype(np.float32)


def _peak(before: float, middle: float, after: float) -> float:
    """Where, from -1 to 1, three evenly spaced scores peak."""
    bend = before - 2 * middle + after
    return max(-1.0, min(1.0, (before - after) / min(2 * bend, -1e-3)))
