"""The US Census Bureau's boundaries, downloaded once and kept."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import httpx
import pandas as pd
import shapely

from carcensus.cache import replacing
from carcensus.errors import InputError, require_choice
from carcensus.progress import note
from carcensus.sources.service import Refusal, Service, as_bytes

FILES = Service("CENSUS_FILES", "The Census Bureau's file server", "https://www2.census.gov", per_minute=60)

DEFAULT_YEAR = 2024
"""The last year of the newest five-year American Community Survey."""
FIRST_YEAR = 2013


class Level(NamedTuple):
    api_name: str
    file_name: str
    geo_id_prefix: str
    """What comes before `US` in a `GEO_ID`, as a pattern: a ZCTA's prefix names its vintage."""
    digits: int


GEOGRAPHIES = {
    "zcta": Level("zip code tabulation area", "zcta", r"860\w{4}", 5),
    "county": Level("county", "county", "0500000", 5),
    "place": Level("place", "place", "1600000", 7),
    "tract": Level("tract", "tract", "1400000", 11),
    "block-group": Level("block group", "bg", "1500000", 12),
}
LEVELS = tuple(GEOGRAPHIES)


def boundaries(
    level: str, bounds: tuple[float, float, float, float], *, year: int = DEFAULT_YEAR
) -> gpd.GeoDataFrame:
    """The areas of one of `LEVELS` that touch `bounds` (west, south, east, north), in EPSG:4326.

    `area` is the GEOID, as text. Use the `year` of the figures that the areas will be joined to.
    """
    require_choice("The kind of area", level, LEVELS)
    if year < FIRST_YEAR:
        raise InputError(f"Boundaries by name start in {FIRST_YEAR}; give a boundary file for {year}")
    window = shapely.make_valid(shapely.box(*bounds))
    states = _touching(year, "us_state", window)
    if states.empty:
        raise InputError(f"--areas {level} covers only the United States, and these positions lie outside it")
    if level == "zcta":  # redrawn only with each decennial census
        parts = [_touching(min(year, 2020), "us_zcta520" if year >= 2020 else "us_zcta510", window)]
    else:
        extents = ["us"] if level == "county" else states["area"]
        parts = [_touching(year, f"{extent}_{GEOGRAPHIES[level].file_name}", window) for extent in extents]
    return pd.concat(parts).sort_values("area", ignore_index=True)


def census_file(location: str, *, starts_with: bytes, otherwise: str) -> Path:
    """A file of the Bureau's server, from the cache. `otherwise` is the way round a refusal."""

    def as_file(response: httpx.Response) -> bytes:
        if response.status_code == 404:
            raise InputError(f"The Census Bureau has no {location}. Check the year, or {otherwise}.")
        if response.status_code == 403:
            raise Refusal(f"refused {location} (HTTP 403). Try later, or {otherwise}.")
        content = as_bytes(response)
        whole = not location.endswith(".zip") or zipfile.is_zipfile(io.BytesIO(content))
        if not (whole and starts_with in content[:20]):
            raise Refusal(f"sent something that is not {location}. Try later, or {otherwise}.")
        return content

    path = FILES.cached(Path(location).name)
    if not path.exists():
        note(f"Downloading {path.name} from the US Census Bureau")
        with replacing(path) as scratch:
            scratch.write_bytes(FILES.request(location, as_file))
    return path


def _touching(year: int, name: str, window: shapely.Geometry) -> gpd.GeoDataFrame:
    folder = f"GENZ{year}" if year == FIRST_YEAR else f"GENZ{year}/shp"
    path = census_file(
        f"/geo/tiger/{folder}/cb_{year}_{name}_500k.zip",
        starts_with=b"PK",
        otherwise="download the boundaries yourself and pass the file to --areas",
    )
    # The files are in NAD83, which is within two metres of WGS 84.
    table = gpd.read_file(path, bbox=window.buffer(1e-3).bounds).set_crs(4326, allow_override=True)
    table = table[table.intersects(window.convex_hull)]
    ids = table[next(column for column in ("GEOID", "GEOID20", "GEOID10") if column in table)]
    names = table.get("NAMELSAD", table.get("NAME", ids))
    return gpd.GeoDataFrame({"area": ids, "name": names}, geometry=table.geometry)
