"""Carry a box from frame to frame by what its contents look like, at a small share of a detection's cost.

Boxes here are in the pixels of `Sample.small`, and may reach outside the picture.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from carcensus.video.reader import Pixels

Boxes = NDArray[np.float64]

SIDE = 16
"""A vehicle is compared as a square of this many cells."""
INNER = 0.85
"""The share of the box's sides that is compared. The rest is mostly road."""
MIN_CELLS = 6
MIN_MATCH = 0.6
STILL_MATCH = 0.95
MOVED_OFF_MATCH = 0.8
"""A standing vehicle is believed to have moved only on a match this good. Otherwise it is hidden."""
MAX_SIZES_PER_S = 12.0
STANDING_SIZES_PER_S = 0.15


def centres(boxes: Boxes) -> Boxes:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides(boxes: Boxes) -> Boxes:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 1.0)


def sizes(boxes: Boxes) -> Boxes:
    return np.sqrt(sides(boxes).prod(axis=-1))


def _box(centre: Boxes, side: Boxes) -> Boxes:
    return np.concatenate([centre - side / 2, centre + side / 2], axis=-1)


@dataclass(frozen=True, slots=True)
class Motion:
    """A box at one time, and how it is changing."""

    time_s: float
    box: Boxes
    velocity: Boxes | None = None
    """Sizes per second along x and y, and the relative growth per second; None where not known."""

    @classmethod
    def along(cls, times_s: Sequence[float] | Boxes, boxes: Boxes) -> "Motion":
        """The motion at the last of some boxes, which may run backwards in time."""
        ago_s = np.abs(np.subtract(times_s, times_s[-1]))
        if len(ago_s) < 2:
            return cls(times_s[-1], boxes[-1])
        earlier = np.abs(ago_s[:-1] - 0.3).argmin()
        shift = (centres(boxes[-1]) - centres(boxes[earlier])) / sizes(boxes[earlier])
        growth = sizes(boxes[-1]) / sizes(boxes[earlier]) - 1
        return cls(times_s[-1], boxes[-1], np.append(shift, growth) / (times_s[-1] - times_s[earlier]))

    @property
    def speed(self) -> float:
        """Sizes per second. An unknown speed is taken to be that of brisk traffic."""
        return MAX_SIZES_PER_S / 2 if self.velocity is None else float(np.linalg.norm(self.velocity))

    @property
    def standing(self) -> bool:
        return self.speed < STANDING_SIZES_PER_S

    def at(self, times_s: float | Boxes) -> Boxes:
        """Where the box will be, or was. At a steady speed on the road, 1 / size is linear in time."""
        ahead_s = np.asarray(times_s)[..., None] - self.time_s
        velocity = np.zeros(3) if self.velocity is None or self.standing else self.velocity
        scale = 1 / np.maximum(1 - velocity[2] * ahead_s, 0.3)
        shift = velocity[:2] * sizes(self.box) * ahead_s * scale
        return _box(centres(self.box) + shift, sides(self.box) * scale)


class Pyramid:
    """A picture at halving sizes, so that a region of any size is sampled quickly and without aliasing."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [pixels]
        self.limits = np.tile(pixels.shape[1::-1], 2)

    def cells(self, corner: Boxes, cell: Boxes, count: Sequence[int] | NDArray) -> NDArray[np.float32]:
        """Sample a grid of count[0] by count[1] cells of a given width and height."""
        level = int(np.log2(max(cell[0] * cell[1], 1)) / 2 + 0.3)
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        first = corner + cell / 2 - 0.5
        return cv2.warpAffine(
            self._levels[level],
            np.array([[cell[0], 0, first[0]], [0, cell[1], first[1]]]) / 2**level,
            (int(count[0]), int(count[1])),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        ).astype(np.float32)

    def patch(self, box: Boxes) -> NDArray[np.float32]:
        """What a box holds, as SIDE by SIDE cells."""
        return self.cells(*_grid(box), (SIDE, SIDE))


def _grid(box: Boxes) -> tuple[Boxes, Boxes]:
    inner = sides(box) * INNER
    return centres(box) - inner / 2, inner / SIDE


def follow(
    motion: Motion, patch: NDArray[np.float32], pictures: Sequence[Pyramid], times_s: Boxes
) -> tuple[Boxes, NDArray[np.float32]]:
    """Follow a box from the first picture through the others, in either direction of time.

    Returns its boxes for as long as it could be followed, and its patch as it last looked.
    """
    path = [motion.box]
    for picture, time_s in zip(pictures[1:], times_s[1:], strict=True):
        if (box := _step(motion, patch, picture, time_s)) is None:
            break
        path.append(box)
        motion = Motion.along(times_s[: len(path)], np.array(path))
        if not motion.standing:  # a standing vehicle's patch stays, or it would leave with a passer-by
            patch = 0.6 * patch + 0.4 * picture.patch(box)
    return np.array(path), patch


def _step(motion: Motion, patch: NDArray[np.float32], picture: Pyramid, time_s: float) -> Boxes | None:
    step_s = abs(time_s - motion.time_s)
    still = motion.standing or motion.velocity is None
    if still and _match(patch, picture, motion.box, 0)[0] >= STILL_MATCH:
        return motion.box
    expected = motion.at(time_s)
    if motion.velocity is None:
        reach, growth = min(MAX_SIZES_PER_S * step_s, 3), min(1.5 * step_s, 0.6)
    else:
        reach, growth = min(0.2 + (0.5 + 0.4 * motion.speed) * step_s, 2), min(0.6 * step_s, 0.3)
    steps = int(growth / 0.15 + 0.5)
    tries = (_scaled(expected, scale) for scale in np.exp(0.15 * np.arange(-steps, steps + 1)))
    score, box = max((_match(patch, picture, box, reach) for box in tries), key=lambda found: found[0])
    if score < (MOVED_OFF_MATCH if motion.standing else MIN_MATCH):
        return None
    smaller, larger = (_match(patch, picture, _scaled(box, scale), 0.07)[0] for scale in (1 / 1.08, 1.08))
    return _scaled(box, 1.08 ** _peak(smaller, _match(patch, picture, box, 0.07)[0], larger))


def _scaled(box: Boxes, scale: float) -> Boxes:
    return _box(centres(box), sides(box) * scale)


def _match(patch: NDArray[np.float32], picture: Pyramid, box: Boxes, reach: float) -> tuple[float, Boxes]:
    """The best correlation within `reach` sizes of a box, and the box moved there."""
    corner, cell = _grid(box)
    # Only the cells still in view are compared, so a vehicle is followed most of the way out.
    first = np.ceil(-corner / cell).clip(0, SIDE).astype(int)
    last = ((picture.limits[:2] - corner) / cell).clip(0, SIDE).astype(int)
    if (last - first).min() < MIN_CELLS:
        return -1.0, box
    margin = np.ceil(reach * sizes(box) / cell).astype(int)
    window = picture.cells(corner + (first - margin) * cell, cell, last - first + 2 * margin)
    scores = cv2.matchTemplate(window, patch[first[1] : last[1], first[0] : last[0]], cv2.TM_CCOEFF_NORMED)
    _, score, _, (x, y) = cv2.minMaxLoc(scores)
    shift = np.array([x, y], float) - margin
    for axis, (line, at) in enumerate([(scores[y], x), (scores[:, x], y)]):
        if 0 < at < len(line) - 1:
            shift[axis] += _peak(*line[at - 1 : at + 2])
    return score, box + np.tile(shift * cell, 2)


def _peak(before: float, middle: float, after: float) -> float:
    """Where, from -1 to 1, three evenly spaced scores peak."""
    bend = before - 2 * middle + after
    return max(-1.0, min(1.0, (before - after) / min(2 * bend, -1e-3)))
