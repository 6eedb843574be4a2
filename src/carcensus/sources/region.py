"""The area of a study, from a place name, a box or a polygon file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely
from shapely.geometry import shape

from carcensus.cache import replacing
from carcensus.errors import InputError
from carcensus.sources.service import Service, as_json, digest, is_fresh
from carcensus.tables.boundaries import read_areas

NOMINATIM = Service("NOMINATIM", "Nominatim", "https://nominatim.openstreetmap.org", per_minute=60)

Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""


@dataclass(frozen=True, slots=True)
class Region:
    name: str
    outline: shapely.Geometry


def find_region(
    place: str | None, box: str | Sequence[float] | None, polygon: str | Path | None
) -> Region | None:
    """The region given in one of the three ways, or None if none is given."""
    if sum(given is not None for given in (place, box, polygon)) > 1:
        raise InputError("Give only one of --place, --box and --polygon")
    if place is not None:
        return _geocode(place.strip())
    if box is not None:
        bounds = _parse_box(box)
        return Region(f"the box {','.join(map(str, bounds))}", shapely.box(*bounds))
    if polygon is not None:
        return Region(Path(polygon).name, read_areas(polygon).make_valid().union_all())
    return None


def _parse_box(box: str | Sequence[float]) -> Box:
    parts = box.strip("[]() ").replace(",", " ").split() if isinstance(box, str) else box
    try:
        west, south, east, north = map(float, parts)
    except ValueError:
        raise InputError(f"--box must be four numbers, west,south,east,north; got {box!r}") from None
    if not (-180 <= west < east <= 180 and -85 <= south < north <= 85):
        raise InputError(
            "--box must be west,south,east,north in degrees (longitude first), with west less than east "
            f"and south less than north; got {box!r}"
        )
    return west, south, east, north


def _geocode(place: str) -> Region:
    if not place:
        raise InputError("--place is empty")
    path = NOMINATIM.cached(f"{digest(place.casefold())}.json")
    if not is_fresh(path):
        query = {"q": place, "format": "geojson", "polygon_geojson": 1, "limit": 10}
        matches = NOMINATIM.request("/search", lambda reply: as_json(reply, "features"), params=query)
        # The best match can be a node, such as a town's centre, with the boundary ranked below it.
        outlined = [match for match in matches["features"] if "Polygon" in match["geometry"]["type"]]
        if not outlined:
            found = "no boundary, only a point," if matches["features"] else "no place"
            raise InputError(
                f"OpenStreetMap has {found} for {place!r}. "
                "Add the state or country, or use --box or --polygon."
            )
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(outlined[0]))
    match = json.loads(path.read_text())
    return Region(match["properties"]["display_name"], shapely.make_valid(shape(match["geometry"])))
