"""Polygons as compact SVG paths in Web Mercator, the projection of basemap tiles."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

MERCATOR_RADIUS_M = 6_378_137.0
MAX_VERTICES = 150_000
"""About a megabyte of paths, which a browser with no GPU still pans smoothly."""


def outlines(geometry: NDArray[np.object_]) -> dict[str, Any]:
    """`paths` in whole units of `unit_m`, right and down from `origin`, with each one's centre and size."""
    projected = _projected(geometry)
    west, south, east, north = shapely.total_bounds(projected)
    boxes = np.nan_to_num(shapely.bounds(projected) - (west, north, west, north))
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    # Browsers draw in 32-bit floats, which hold whole numbers only up to 2**24.
    unit_m = max(np.percentile(sizes, 10) / 200, max(east - west, north - south) / 2**23, 0.01)
    simple, tolerance_m = projected, unit_m
    while shapely.get_num_coordinates(simple).sum() > MAX_VERTICES and tolerance_m < np.median(sizes) / 10:
        tolerance_m *= 2
        coarse = shapely.simplify(simple, tolerance_m, preserve_topology=False)
        simple = np.where(shapely.is_empty(coarse), simple, coarse)
    centres = (boxes[:, :2] + boxes[:, 2:]) / (2, -2)
    return {
        "paths": _paths(shapely.transform(simple, lambda xy: (xy - (west, north)) / (unit_m, -unit_m))),
        "boxes": (np.column_stack([centres, sizes]) / unit_m).round().astype(int).tolist(),
        "typical_size": float(np.median(sizes) / unit_m),
        "width": max((east - west) / unit_m, 1),
        "height": max((north - south) / unit_m, 1),
        "origin": [west, north],
        "unit_m": unit_m,
    }


def _projected(geometry: NDArray[np.object_]) -> NDArray[np.object_]:
    lon = shapely.get_coordinates(geometry)[:, 0]
    # Aleutian or Fijian areas belong side by side, not at both ends of the map.
    across_date_line = np.ptp(lon) > 300 and np.ptp(lon % 360) < 180

    def project(degrees: NDArray) -> NDArray:
        east = degrees[:, 0] % 360 if across_date_line else degrees[:, 0]
        north = np.arcsinh(np.tan(np.radians(degrees[:, 1].clip(-85, 85))))
        return MERCATOR_RADIUS_M * np.column_stack([np.radians(east), north])

    return shapely.transform(geometry, project)


def _paths(geometry: NDArray[np.object_]) -> list[str]:
    parts, owners = shapely.get_parts(geometry, return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    paths = [""] * len(geometry)
    for ring, owner in zip(rings, owners[part_of], strict=True):
        points = shapely.get_coordinates(ring)[:-1].round().astype(int)
        steps = np.diff(points, axis=0)
        if moves := " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())):
            paths[owner] += f"M{points[0, 0]} {points[0, 1]}l{moves.replace(' -', '-')}z"
    return paths
