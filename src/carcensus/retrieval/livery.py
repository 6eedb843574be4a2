"""Where a vehicle's colours are, from its thumbnail.

An embedding knows a white truck, but hardly that this one has a blue cab and a red stripe.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from carcensus.vision.encoder import unit_rows

SIDE_PX, BANDS, GREYS, HUES = 24, 4, 6, 10
LIVERY_SIZE = BANDS * (GREYS + HUES)
_LEVELS = 64


def describe_liveries(thumbnails: Sequence[bytes]) -> NDArray[np.float32]:
    """(n, LIVERY_SIZE) unit vectors: a colour histogram for each horizontal band, which survives a turn."""
    histograms = np.zeros((len(thumbnails), BANDS, GREYS + HUES), np.float32)
    for histogram, thumbnail in zip(histograms, thumbnails, strict=True):
        pixels = cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_REDUCED_COLOR_2)
        levels = cv2.resize(pixels, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA) // (256 // _LEVELS)
        histogram[:] = _band_weights() @ _bins().take(
            levels.reshape(-1, 3) @ (_LEVELS**2, _LEVELS, 1), axis=0
        )
    return unit_rows(np.sqrt(histograms).reshape(-1, LIVERY_SIZE))


def _shared_between(values: NDArray, low: float, high: float, count: int) -> NDArray:
    """Each value split between the two nearest of `count` evenly spaced bins."""
    position = np.interp(values, (low, high), (0, count - 1))
    return (1 - np.abs(position[:, None] - np.arange(count))).clip(0)


@cache
def _band_weights() -> NDArray[np.float32]:
    """(BANDS, pixels), favouring the middle, because the corners are road."""
    y, x = (np.mgrid[:SIDE_PX, :SIDE_PX].reshape(2, -1) + 0.5) / SIDE_PX * 2 - 1
    return (_shared_between(y, -0.7, 0.7, BANDS).T * np.exp(-2 * (x**2 + y**2))).astype(np.float32)


@cache
def _bins() -> NDArray[np.float32]:
    """What each BGR colour adds to a histogram: to greys by lightness if it is dull, else to hues."""
    colours = (np.indices((_LEVELS,) * 3).reshape(3, 1, -1).T + 0.5) * (256 // _LEVELS)
    lightness, a, b = (
        cv2.cvtColor(colours.astype(np.uint8), cv2.COLOR_BGR2LAB)[:, 0].T - np.c_[[0.0, 128, 128]]
    )
    vivid = np.interp(np.hypot(a, b), (6, 30), (0, 1))[:, None]
    hues = _shared_between(np.arctan2(b, a), -np.pi, np.pi, HUES + 1)
    hues[:, 0] += hues[:, -1]
    greys = _shared_between(lightness, 0, 255, GREYS)
    return np.hstack([greys * (1 - vivid), 2 * hues[:, :-1] * vivid]).astype(np.float32)
