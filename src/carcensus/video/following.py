"""Carry a box from frame to frame by what its contents look like, at a small share of a detection's cost.

Boxes here are in the pixels of `Sample.small`, and may reach outside the picture.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from carcensus.video.matching import Patch, Pyramid, peak, scaled

Boxes = NDArray[np.float64]
Velocity = tuple[float, float, float]

MIN_MATCH = 0.6
STILL_MATCH = 0.95
CLEAR_MATCH = 0.8
"""Below this, something probably covers part of the vehicle."""
MAX_LOST_S = 0.65
MAX_LEAP_SIZES = 2.5
VELOCITY_SPAN_S = 0.4
MAX_SIZES_PER_S = 12.0
STANDING_SIZES_PER_S = 0.15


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
        earlier = int(np.abs(np.abs(np.subtract(times_s[:-1], times_s[-1])) - VELOCITY_SPAN_S).argmin())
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
        return np.add(scaled(self.box.tolist(), scale), (dx * stride, dy * stride) * 2)


def _place(box: Boxes) -> tuple[float, float, float]:
    x1, y1, x2, y2 = box.tolist()
    return (x1 + x2) / 2, (y1 + y2) / 2, math.sqrt(max(x2 - x1, 1) * max(y2 - y1, 1))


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
            patch = 0.6 * patch + 0.4 * pictures[frame].patch(box.tolist())
    path = np.full((len(pictures), 4), np.nan)
    path[frames] = boxes
    return path, patch


def _leads_back(start: Motion, box: Boxes, picture: Pyramid, time_s: float, first: Pyramid) -> bool:
    """With no velocity to go by the search is wide, and may find a look-alike, which leads back elsewhere."""
    if np.abs(box - start.box).max() < 0.3 * sizes(box):
        return True
    back = _step(Motion(time_s, box), picture.patch(box.tolist()), first, start.time_s)[1]
    return bool(np.abs(centres(back) - centres(start.box)).max() < 0.25 * sizes(back))


def _step(motion: Motion, patch: Patch, picture: Pyramid, time_s: float) -> tuple[float, Boxes]:
    step_s, known = abs(time_s - motion.time_s), motion.velocity is not None
    if (motion.standing or not known) and (
        score := picture.match(patch, motion.box.tolist(), 0)[0]
    ) >= STILL_MATCH:
        return score, motion.box
    if known:
        reach, growth = min(0.12 + (0.5 + 0.3 * motion.speed) * step_s, 2), min(0.6 * step_s, 0.3)
    else:
        reach, growth = min(MAX_SIZES_PER_S * step_s, 3), min(1.5 * step_s, 0.6)
    expected, steps = motion.at(time_s).tolist(), int(growth / 0.15 + 0.5)
    scales = (math.exp(0.15 * step) for step in range(-steps, steps + 1))
    score, box = max(picture.match(patch, scaled(expected, scale), reach) for scale in scales)
    if score >= MIN_MATCH:
        smaller, same, larger = (
            picture.match(patch, scaled(box, scale), 0)[0] for scale in (1 / 1.1, 1, 1.1)
        )
        # Part of a covered vehicle says little about its size.
        box = scaled(box, 1.1 ** (peak(smaller, same, larger) * (1 if score >= CLEAR_MATCH else 0.3)))
    return score, np.array(box)
