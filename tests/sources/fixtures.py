"""A made-up town, served by every stand-in. Import `servers` and `services` into a conftest or test."""

from types import SimpleNamespace

import pytest
import shapely

from carcensus.geo import moved
from tests.sources import servers as stand_ins

# Main Street runs 500 m east from here, over the edge between two tiles at zoom 14 and at zoom 15.
LAT, LON = 40.0, -83.0155
TOWN = "Townville, Ohio"
FIRST_ID = 2**53 + 1  # where floats begin to lose digits


def along(metres, aside_m=0.0):
    """The (lat, lon) this far along Main Street, and this far north of it."""
    return tuple(map(float, moved(*moved(LAT, LON, 90, metres), 0, aside_m)))


def picture(number, metres, aside_m=2.0, **details):
    return stand_ins.Picture(FIRST_ID + number, *along(metres, aside_m), **details)


def town():
    """Twenty street points, each with one picture."""
    outline = shapely.box(LON - 0.001, LAT - 0.002, LON + 0.008, LAT + 0.002)
    return stand_ins.World(
        pictures=[picture(number, 12.5 + 25 * number) for number in range(20)],
        ways=[({"highway": "residential"}, [along(0)[::-1], along(500)[::-1]])],
        places={TOWN: [outline.centroid.__geo_interface__, outline.__geo_interface__]},
    )


@pytest.fixture(scope="session")
def servers():
    started = {
        "osm": stand_ins.OpenStreetMap(),
        "panoramax": stand_ins.Panoramax(),
        "mapillary": stand_ins.Mapillary(),
        "streetview": stand_ins.StreetView(),
        "census": stand_ins.Census(),
    }
    yield started
    for server in started.values():
        server.close()


@pytest.fixture
def services(servers, monkeypatch, tmp_path):
    """Point every client at a stand-in, with an empty cache and no waiting between calls."""
    world = town()
    for server in servers.values():
        server.reset(world)
    addresses = {
        "NOMINATIM": servers["osm"].url,
        "OVERPASS": servers["osm"].url + "/api",
        "PANORAMAX": servers["panoramax"].url + "/api",
        "MAPILLARY": servers["mapillary"].url,
        "MAPILLARY_TILES": servers["mapillary"].url,
        "STREETVIEW": servers["streetview"].url,
        "CENSUS_API": servers["census"].url,
        "CENSUS_FILES": servers["census"].url,
    }
    for name, url in addresses.items():
        monkeypatch.setenv(f"CARCENSUS_{name}_URL", url)
    for name in (*addresses, "PANORAMAX_IMAGES", "MAPILLARY_IMAGES"):
        monkeypatch.setenv(f"CARCENSUS_{name}_PER_MINUTE", "1000000000")
    for name, key in stand_ins.KEYS.items():
        monkeypatch.setenv(name, key)
    monkeypatch.delenv("CENSUS_API_KEY", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("CARCENSUS_SOURCES_CACHE", str(tmp_path / "cache"))
    return SimpleNamespace(**servers, world=world)
