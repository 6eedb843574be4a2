"""Find a small patch again in a picture, by normalised correlation.

Boxes here are plain tuples and the loops are compiled: on patches this small, the overhead of a call to NumPy
or OpenCV would outweigh the matching itself.
"""

import math

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from carcensus.video.reader import Pixels

Box = tuple[float, float, float, float]
Patch = NDArray[np.float32]
"""Colours, rows, columns."""

SIDE = 16
"""A vehicle is compared as a square of this many cells."""
INNER = 0.85
"""The share of the box's sides that is compared. The rest is mostly road."""
MIN_CELLS = 6
MIN_CELL_PX = 0.35
WIDE_REACH = 0.5
"""A search of more sizes than this starts on cells twice as large, at a sixteenth of the cost."""
COLOUR_COST = 1 / 900
"""Correlation ignores the mean colour, which tells apart the cars within a wide reach."""
DISTANCE_COST = 0.15
"""What a match loses at the edge of its reach."""


class Pyramid:
    """A picture at halving sizes, so that a region of any size is sampled quickly and without aliasing."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [np.ascontiguousarray(pixels)]
        self.height, self.width = pixels.shape[:2]
        self.limits = np.array((self.width, self.height) * 2)

    def patch(self, box: Box) -> Patch:
        """What a box holds, as SIDE by SIDE cells."""
        return self._cells(*_grid(box), SIDE, SIDE)

    def match(self, patch: Patch, box: Box, reach: float) -> tuple[float, Box]:
        """The best correlation within `reach` sizes of a box, and the box moved there."""
        if reach <= WIDE_REACH:
            return self._search(patch, box, reach, 0.0)
        score, box = self._search(_halved(patch), box, reach, COLOUR_COST)
        return self._search(patch, box, 0.1, COLOUR_COST) if score > 0 else (score, box)

    def _cells(self, x: float, y: float, wide: float, high: float, columns: int, rows: int) -> Patch:
        level = int(math.log2(max(wide * high, 1)) / 2 + 0.3)
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        return _sampled(self._levels[level], 0.5**level, x, y, wide, high, columns, rows)

    def _search(self, patch: Patch, box: Box, reach: float, colour_cost: float) -> tuple[float, Box]:
        side = patch.shape[1]
        x, y, wide, high = _grid(box, side)
        # Only the cells still in view are compared, so a vehicle is followed most of the way out.
        left, top = max(math.ceil(-x / wide), 0), max(math.ceil(-y / high), 0)
        right, bottom = min(int((self.width - x) / wide), side), min(int((self.height - y) / high), side)
        if min(right - left, bottom - top) * SIDE < MIN_CELLS * side or wide * high < MIN_CELL_PX**2:
            return -1.0, box
        reach_px = reach * side / INNER * math.sqrt(wide * high)
        across, down = math.ceil(reach_px / wide), math.ceil(reach_px / high)
        corner = x + (left - across) * wide, y + (top - down) * high
        window = self._cells(*corner, wide, high, right - left + 2 * across, bottom - top + 2 * down)
        score, dx, dy = _best_shift(window, patch[:, top:bottom, left:right].copy(), colour_cost)
        return score, (box[0] + dx * wide, box[1] + dy * high, box[2] + dx * wide, box[3] + dy * high)


def scaled(box: Box, scale: float) -> Box:
    x1, y1, x2, y2 = box
    dx, dy = (x2 - x1) * (scale - 1) / 2, (y2 - y1) * (scale - 1) / 2
    return x1 - dx, y1 - dy, x2 + dx, y2 + dy


def _grid(box: Box, side: int = SIDE) -> Box:
    """The first cell's corner, and the width and height of each."""
    x1, y1, x2, y2 = scaled(box, INNER)
    return x1, y1, max(x2 - x1, 1) / side, max(y2 - y1, 1) / side


def _halved(patch: Patch) -> Patch:
    rows = patch[:, ::2] + patch[:, 1::2]
    return ((rows[:, :, ::2] + rows[:, :, 1::2]) / 4).astype(np.float32)


@njit(cache=True)
def peak(before: float, middle: float, after: float) -> float:
    """Where, from -1 to 1, three evenly spaced scores peak."""
    bend = before - 2 * middle + after
    return max(-1.0, min(1.0, (before - after) / min(2 * bend, -1e-3)))


@njit(cache=True, fastmath=True)
def _sampled(
    pixels: Pixels, shrink: float, x: float, y: float, wide: float, high: float, columns: int, rows: int
) -> Patch:
    """Bilinear samples at the cells' centres. The picture's edge is repeated beyond it."""
    cells = np.empty((3, rows, columns), np.float32)
    for row in range(rows):
        v = min(max((y + (row + 0.5) * high - 0.5) * shrink, 0.0), pixels.shape[0] - 1.0)
        top, bottom, down = np.uint32(v), np.uint32(math.ceil(v)), v - int(v)
        for column in range(columns):
            u = min(max((x + (column + 0.5) * wide - 0.5) * shrink, 0.0), pixels.shape[1] - 1.0)
            left, right, across = np.uint32(u), np.uint32(math.ceil(u)), u - int(u)
            for colour in range(3):
                upper = pixels[top, left, colour] * (1 - across) + pixels[top, right, colour] * across
                lower = pixels[bottom, left, colour] * (1 - across) + pixels[bottom, right, colour] * across
                cells[colour, row, column] = upper + (lower - upper) * down
    return cells


@njit(cache=True, fastmath=True)
def _best_shift(window: Patch, patch: Patch, colour_cost: float) -> tuple[float, float, float]:
    """The score of the best place for a patch in a window, and how many cells that is from the middle."""
    scores = _scores(window, patch, colour_cost)
    down, across = scores.shape[0] // 2, scores.shape[1] // 2
    best, row, column = -9.0, 0, 0
    for y in range(scores.shape[0]):
        for x in range(scores.shape[1]):
            far = ((x - across) / max(across, 1)) ** 2 + ((y - down) / max(down, 1)) ** 2
            if scores[y, x] - DISTANCE_COST * far > best:
                best, row, column = scores[y, x] - DISTANCE_COST * far, y, x
    score, dx, dy = scores[row, column], float(column - across), float(row - down)
    if 0 < column < 2 * across:
        dx += peak(scores[row, column - 1], score, scores[row, column + 1])
    if 0 < row < 2 * down:
        dy += peak(scores[row - 1, column], score, scores[row + 1, column])
    return score, dx, dy


@njit(cache=True, fastmath=True)
def _scores(window: Patch, patch: Patch, colour_cost: float) -> NDArray[np.float64]:
    """The correlation at each place, less `colour_cost` for each level that the mean colours differ by."""
    (_, high, wide), (_, height, stride) = patch.shape, window.shape
    rows, columns, count = height - high + 1, stride - wide + 1, high * wide
    # The window is read as one long row, with unsigned indices, so that the innermost loop is vectorised.
    flat, products = window.reshape(window.size), np.empty((rows - 1) * stride + columns, np.float32)
    products[:] = 0
    means, own = np.empty(3), 0.0
    for colour in range(3):
        means[colour] = patch[colour].sum() / count
        for y in range(high):
            for x in range(wide):
                weight = np.float32(patch[colour, y, x] - means[colour])
                own += float(weight * weight)
                start = np.uint64((colour * height + y) * stride + x)
                for at in range(np.uint64(len(products))):
                    products[at] += weight * flat[start + np.uint64(at)]
    sums, scores = _running_sums(window), np.empty((rows, columns))
    for y in range(rows):
        for x in range(columns):
            spread, unlike = 0.0, 0.0
            for k in range(4):
                total = (
                    sums[y + high, x + wide, k] - sums[y, x + wide, k] - sums[y + high, x, k] + sums[y, x, k]
                )
                if k == 3:
                    spread += total
                else:
                    spread -= total * total / count
                    unlike += abs(total / count - means[k])
            scores[y, x] = products[y * stride + x] / math.sqrt(max(own, 1.0) * max(spread, 1.0))
            scores[y, x] -= colour_cost * unlike
    return scores


@njit(cache=True, fastmath=True)
def _running_sums(window: Patch) -> NDArray[np.float64]:
    """Integral images of the three colours, and of their summed squares."""
    sums = np.zeros((window.shape[1] + 1, window.shape[2] + 1, 4))
    for y in range(window.shape[1]):
        red = green = blue = squares = 0.0
        for x in range(window.shape[2]):
            r, g, b = np.float64(window[0, y, x]), np.float64(window[1, y, x]), np.float64(window[2, y, x])
            red, green, blue, squares = red + r, green + g, blue + b, squares + r * r + g * g + b * b
            for k, total in enumerate((red, green, blue, squares)):
                sums[y + 1, x + 1, k] = sums[y, x + 1, k] + total
    return sums
