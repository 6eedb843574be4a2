"""Positions on a spherical Earth, in metres. Everything broadcasts over arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

EARTH_RADIUS_M = 6_371_008.8


def to_xyz_m(lat: ArrayLike, lon: ArrayLike) -> NDArray[np.float64]:
    """Earth-centred coordinates, shape (..., 3): no projection zone or date line to get wrong."""
    phi, lam = np.radians(np.asarray(lat, float)), np.radians(np.asarray(lon, float))
    return EARTH_RADIUS_M * np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], -1)


def distance_m(lat1: ArrayLike, lon1: ArrayLike, lat2: ArrayLike, lon2: ArrayLike) -> NDArray[np.float64]:
    """Great-circle distance."""
    chord = np.linalg.norm(to_xyz_m(lat1, lon1) - to_xyz_m(lat2, lon2), axis=-1)
    return 2 * EARTH_RADIUS_M * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS_M), 1))


def bearing_deg(lat1: ArrayLike, lon1: ArrayLike, lat2: ArrayLike, lon2: ArrayLike) -> NDArray[np.float64]:
    """Compass bearing from the first position to the second."""
    phi1, phi2, turn = np.radians(lat1), np.radians(lat2), np.radians(np.subtract(lon2, lon1))
    north = np.cos(phi1) * np.sin(phi2) - np.sin(phi1) * np.cos(phi2) * np.cos(turn)
    return np.degrees(np.arctan2(np.sin(turn) * np.cos(phi2), north)) % 360


def moved(
    lat: ArrayLike, lon: ArrayLike, towards_deg: ArrayLike, metres: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The (lat, lon) reached by a street-scale step along a compass bearing."""
    step, angle = np.degrees(np.divide(metres, EARTH_RADIUS_M)), np.radians(towards_deg)
    east = step * np.sin(angle) / np.cos(np.radians(lat))
    return np.add(lat, step * np.cos(angle)), (np.add(lon, east) + 180) % 360 - 180
