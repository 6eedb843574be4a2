"""Each area's mix of classes, fitted to the likelihoods of its own vehicles.

Under one fleet prior, every unclear car is pulled to the same answer and areas look alike. So the prior is
tilted by make, body and age, first to the whole survey and then to each area, by expectation-maximisation.
Each tilt has a gamma prior with mean 1, which shrinks an area with few vehicles to the survey's mix.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from carcensus.catalogs.catalog import Catalog
from carcensus.survey.evidence import Evidence, unpack

SHRINKAGE = 2.0
"""Imagined vehicles of each make, body and age band, found exactly as often as the wider mix expects."""
MAX_TILT = 8.0
"""Without a limit, a large survey would turn any steady error of the classifier into a popular rare make."""
AGE_EDGES_YEARS = (5, 10, 17)
MAX_FITTED, MAX_STEPS, TOLERANCE = 50_000, 40, 0.003


class Vehicles(NamedTuple):
    """What the estimates need to know of each vehicle, beside its Evidence."""

    weight: NDArray[np.float32]
    prior: NDArray[np.int16]
    """Row of `Priors.classes`."""
    state: NDArray[np.int8]
    """Its kind, motion and whether it was named, as one code."""
    site: NDArray[np.int32]


class Priors(NamedTuple):
    """A distribution over classes for each fleet and capture year, and the cells that tilts act on."""

    classes: NDArray[np.float64]
    cells: NDArray[np.float64]
    cell_of_class: NDArray[np.int32]
    levels: NDArray[np.int32]
    """(3, cells) each cell's make, body and age band."""

    @classmethod
    def of(cls, catalog: Catalog, classes: NDArray[np.float64], valuation_year: int) -> Self:
        age_band = np.digitize(catalog.age_years(valuation_year), AGE_EDGES_YEARS)
        factors = np.stack([catalog.codes["make"], catalog.codes["body"] + 1, age_band])
        cell_of_class, cells = pd.MultiIndex.from_arrays(factors).factorize()
        levels = np.array(cells.tolist(), np.int32).T.copy()
        return cls(classes, classes, cell_of_class.astype(np.int32), levels).tilted(np.ones(len(cells)))

    def tilted(self, tilt: NDArray[np.float64]) -> Self:
        classes = self.classes * tilt[self.cell_of_class]
        classes /= classes.sum(axis=1, keepdims=True)
        cells = np.stack([np.bincount(self.cell_of_class, prior) for prior in classes], dtype=float)
        return self._replace(classes=classes, cells=cells)


@njit(cache=True)
def split_likelihood(evidence: Evidence, row: int, prior: NDArray[np.float64], excess: NDArray) -> float:
    """Return the likelihood of an unlisted class, and fill `excess` with each listed class's surplus × prior.

    The posterior of class c is then in proportion to `floor × prior[c]`, plus its excess if it is listed.
    """
    listed, total = 0, 0.0
    for rank in range(len(excess)):
        excess[rank] = p = unpack(evidence.top_p[row, rank])
        listed, total = listed + (p > 0), total + p
    floor = max(1 - total, 1e-12) / max(len(prior) - listed, 1)
    for rank in range(len(excess)):
        excess[rank] = max(excess[rank] - floor, 0) * prior[evidence.top_classes[row, rank]]
    return floor


@njit(cache=True, nogil=True)
def fit_tilt(
    evidence: Evidence, vehicles: Vehicles, priors: Priors, start: int, stop: int
) -> NDArray[np.float64]:
    """The factor for each cell that best explains the named vehicles in rows start:stop."""
    rows = np.arange(start, stop, (stop - start) // MAX_FITTED + 1)
    rows = rows[evidence.top_p[rows, 0] > 0]
    cell = np.empty((len(rows), evidence.top_p.shape[1]), np.int32)
    excess, floor, counted = np.empty(cell.shape), np.empty(len(rows)), np.zeros(len(priors.cells))
    for index, row in enumerate(rows):
        floor[index] = split_likelihood(evidence, row, priors.classes[vehicles.prior[row]], excess[index])
        counted[vehicles.prior[row]] += vehicles.weight[row]
        for rank in range(cell.shape[1]):
            cell[index, rank] = priors.cell_of_class[evidence.top_classes[row, rank]]

    tilt = np.ones(priors.cells.shape[1])
    factors = np.ones((len(priors.levels), priors.levels.max() + 1))
    scale = np.ones(len(counted))
    for _ in range(MAX_STEPS):
        found, expected, unlisted = np.zeros(len(tilt)), np.zeros(len(tilt)), np.zeros(len(counted))
        for prior in np.flatnonzero(counted):
            scale[prior] = (priors.cells[prior] * tilt).sum()
        for index, row in enumerate(rows):
            total = floor[index] * scale[vehicles.prior[row]]
            for rank in range(cell.shape[1]):
                total += excess[index, rank] * tilt[cell[index, rank]]
            share = vehicles.weight[row] / total
            unlisted[vehicles.prior[row]] += share * floor[index]
            for rank in range(cell.shape[1]):
                found[cell[index, rank]] += share * excess[index, rank]
        for prior in np.flatnonzero(counted):
            for at in range(len(tilt)):
                found[at] += unlisted[prior] * priors.cells[prior, at]
                expected[at] += counted[prior] / scale[prior] * priors.cells[prior, at]
        if _retilt(tilt, factors, priors.levels, found * tilt, expected) < TOLERANCE:
            break
    return tilt


@njit(cache=True)
def _retilt(tilt: NDArray, factors: NDArray, levels: NDArray, found: NDArray, expected: NDArray) -> float:
    """One step of proportional fitting for each factor in turn. Returns the largest relative change."""
    change = 0.0
    for factor in range(len(factors)):
        sums = np.zeros((factors.shape[1], 2))
        for at, level in enumerate(levels[factor]):
            sums[level, 0] += found[at]
            sums[level, 1] += expected[at] * tilt[at]
        for level, old in enumerate(factors[factor]):
            new = min(
                max((sums[level, 0] + SHRINKAGE) / (sums[level, 1] / old + SHRINKAGE), 1 / MAX_TILT), MAX_TILT
            )
            factors[factor, level], sums[level, 0], change = new, new / old, max(change, abs(new / old - 1))
        for at, level in enumerate(levels[factor]):
            tilt[at] *= sums[level, 0]
    return change
