"""Vectors whitened by their own survey and kept in a byte a dimension, for fast similarity.

The vehicles that one camera sees share a road, a light and a viewpoint, and those dominate a raw cosine.
Whitening turns down whatever varies most across the survey, which leaves what sets a vehicle apart.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from carcensus.cache import replacing
from carcensus.parallel import map_in_order
from carcensus.vision.encoder import unit_rows

FIT_ROWS = 20_000
ROWS_AT_ONCE = 16_384
QUERY_LEVELS = 8191
"""Whole numbers multiply twice as fast as floats. With this many levels their sums fit in 32 bits."""


@dataclass(frozen=True)
class Vectors:
    """A row for each vehicle: `mean + unwhiten @ code * step`. A vehicle with no vector has a length of 0."""

    codes: NDArray[np.int8]
    step: NDArray[np.float32]
    length: NDArray[np.float32]
    """Of each code."""
    mean: NDArray[np.float32]
    whiten: NDArray[np.float32]
    unwhiten: NDArray[np.float32]

    @classmethod
    def open(cls, path: Path) -> Self:
        with np.load(path) as saved:
            return cls(np.asarray(np.load(path.with_suffix(".npy"), "r")), **saved)

    def cosines(self, vector: NDArray, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """The cosine, after whitening, between `vector` and each of `rows`."""
        return self._dots(unit_rows((vector - self.mean) @ self.whiten), rows, self._per_length)

    def products(self, vector: NDArray, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """The plain dot product of `vector` with each of `rows`."""
        return self._dots(self.unwhiten @ vector, rows, self.step) + self.mean @ vector

    def vector(self, row: int) -> NDArray[np.float32]:
        return self.mean + self.unwhiten @ self.codes[row] * self.step[row]

    @cached_property
    def _per_length(self) -> NDArray[np.float32]:
        return 1 / self.length.clip(1)

    def _dots(self, vector: NDArray, rows: NDArray[np.intp], scales: NDArray) -> NDArray[np.float32]:
        step = max(np.abs(vector).max(), 1e-12) / QUERY_LEVELS
        whole = np.rint(vector / step).astype(np.int16)
        parts = np.array_split(rows, len(rows) // (4 * ROWS_AT_ONCE) + 1)
        dots = map_in_order(lambda part: _dots(self.codes, part, whole, scales), parts)
        return np.concatenate(list(dots)) * np.float32(step)


def write_vectors(path: Path, vectors: NDArray, *, ridge: float) -> None:
    """Write `path` (.npz) and the codes beside it. Directions under `ridge` of the variance are spared."""
    present = np.flatnonzero(np.concatenate([part.any(axis=1) for part in _chunks(vectors)]))
    sample = unit_rows(vectors[present[:: len(present) // FIT_ROWS + 1]].astype(np.float32))
    mean, whiten, unwhiten = fit_whitening(sample, ridge)
    step, length = np.zeros((2, len(vectors)), np.float32)
    with replacing(path.with_suffix(".npy")) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|i1", "fortran_order": False, "shape": vectors.shape}
        )

        def encode(start: int) -> bytes:
            rows = slice(start, start + ROWS_AT_ONCE)
            part = unit_rows(vectors[rows].astype(np.float32))
            white = (part - mean) @ whiten * part.any(axis=1, keepdims=True)
            step[rows] = np.abs(white).max(axis=1) / 127
            codes = np.rint(white / step[rows, None].clip(1e-12))
            length[rows] = np.linalg.norm(codes, axis=1)
            return codes.astype(np.int8).tobytes()

        file.writelines(map_in_order(encode, range(0, len(vectors), ROWS_AT_ONCE)))
    with replacing(path) as scratch:
        np.savez(scratch, step=step, length=length, mean=mean, whiten=whiten, unwhiten=unwhiten)


def fit_whitening(sample: NDArray[np.float32], ridge: float) -> tuple[NDArray, NDArray, NDArray]:
    """The mean, a symmetric whitening matrix and its inverse."""
    # The extra one in each count keeps a survey of a few vehicles from explaining each of them away.
    mean = sample.sum(axis=0) / (len(sample) + 1)
    variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
    shares = variances.clip(0) / max(variances.sum(), 1e-12)
    spread = np.sqrt(1 + shares / max(ridge, 0.5 / (len(sample) + 1)))
    return mean, (axes / spread) @ axes.T, (axes * spread) @ axes.T


def _chunks(vectors: NDArray) -> list[NDArray]:
    return np.array_split(vectors, len(vectors) // ROWS_AT_ONCE + 1)


@njit(cache=True, fastmath=True, nogil=True)
def _dots(
    codes: NDArray[np.int8], rows: NDArray[np.intp], vector: NDArray[np.int16], scales: NDArray[np.float32]
) -> NDArray[np.float32]:
    dots = np.empty(len(rows), np.float32)
    for at, row in enumerate(rows):
        code, total = codes[row], np.int32(0)
        for column in range(len(vector)):
            total = np.int32(total + np.int32(code[column]) * np.int32(vector[column]))
        dots[at] = total * scales[row]
    return dots
