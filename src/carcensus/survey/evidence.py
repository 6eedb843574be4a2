"""What each vehicle looks like, pooled over its sightings, in about 100 bytes a vehicle."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from carcensus.survey.grouping import Grouping
from carcensus.survey.rows import as_appearance
from carcensus.survey.sightings import car_batches
from carcensus.vision.detections import COLOURS, TOP_CLASSES

_FULL = 65535


class Evidence(NamedTuple):
    """Probabilities before any fleet prior, packed by `pack`. What was not seen is all zero."""

    top_classes: NDArray[np.integer]
    top_p: NDArray[np.uint16]
    colour_p: NDArray[np.uint16]
    """Sums to less than 1 where some sightings show no colour."""


@njit(cache=True)
def pack(p: float) -> int:
    """A probability in 16 bits. Storing its root keeps small ones precise."""
    return int(np.sqrt(min(p, 1.0)) * _FULL + 0.5)


@njit(cache=True)
def unpack(packed: NDArray[np.uint16]) -> NDArray[np.float64]:
    return (packed * (1 / _FULL)) ** 2


def read_evidence(grouping: Grouping, vehicles: NDArray[np.integer]) -> Evidence:
    """A row for each of `vehicles`: the mean of its sightings' probabilities, the clearer weighing more.

    Views of one car share their errors, so multiplying their likelihoods would make it overconfident.
    """
    row_of_vehicle = np.full(len(grouping.vehicles), -1, np.int32)
    row_of_vehicle[vehicles] = np.arange(len(vehicles), dtype=np.int32)
    vehicle = grouping.sightings.vehicle.to_numpy()
    # Where a vehicle was named, the sightings that could not be are left out of its colour too.
    trusted = grouping.sightings.named.to_numpy() == grouping.vehicles.named.to_numpy()[vehicle]
    weight = grouping.sightings.clarity.to_numpy() * trusted
    weight /= np.bincount(vehicle, weight).astype(np.float32)[vehicle]
    evidence = Evidence(
        np.zeros(
            (len(vehicles), TOP_CLASSES), np.uint16 if len(grouping.survey.catalog) <= _FULL else np.int32
        ),
        np.zeros((len(vehicles), TOP_CLASSES), np.uint16),
        np.zeros((len(vehicles), len(COLOURS)), np.uint16),
    )
    for rows, batch in car_batches(grouping.survey, ["top_classes", "top_p", "colour_p"]):
        seen = as_appearance(batch)
        _pool(
            evidence, row_of_vehicle[vehicle[rows]], weight[rows], seen.top_classes, seen.top_p, seen.colour_p
        )
    return evidence


def colour_shares(colour_p: NDArray[np.uint16]) -> NDArray[np.float64]:
    """Packed colours as probabilities that sum to 1, or to 0 where no colour was seen."""
    p = unpack(colour_p)
    return p / p.sum(axis=1, keepdims=True).clip(1e-12)


@njit(cache=True)
def _pool(
    evidence: Evidence,
    rows: NDArray,
    weights: NDArray,
    top_classes: NDArray,
    top_p: NDArray,
    colour_p: NDArray,
) -> None:
    for sighting, row in enumerate(rows):
        weight = weights[sighting]
        if row < 0 or weight == 0:
            continue
        classes, masses, colours = evidence.top_classes[row], evidence.top_p[row], evidence.colour_p[row]
        for colour in range(len(colours)):
            colours[colour] = pack(unpack(colours[colour]) + weight * colour_p[sighting, colour])
        is_first = masses.max() == 0
        for rank in range(TOP_CLASSES):
            wanted, mass = top_classes[sighting, rank], weight * top_p[sighting, rank]
            at = rank if is_first else _place_for(classes, masses, wanted)
            if classes[at] == wanted:
                masses[at] = pack(unpack(masses[at]) + mass)
            elif mass > unpack(masses[at]):
                classes[at], masses[at] = wanted, pack(mass)


@njit(cache=True)
def _place_for(classes: NDArray, masses: NDArray, wanted: int) -> int:
    """Where the class is listed already, or else the lightest entry, which it may displace."""
    for at in range(len(classes)):
        if classes[at] == wanted and masses[at]:
            return at
    return int(masses.argmin())
