import bz2
import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from carcensus.errors import InputError, ServiceError
from carcensus.geo import distance_m, moved
from carcensus.sources.region import find_region
from carcensus.sources.streets import points_along, street_points
from tests.sources.fixtures import LAT, LON, TOWN, along

OUTLINE = shapely.box(LON - 0.001, LAT - 0.002, LON + 0.008, LAT + 0.002)
NOT_STREETS = [
    {"highway": "footway"},
    {"highway": "motorway"},
    {"highway": "service"},
    {"highway": "residential", "access": "private"},
    {"highway": "primary", "tunnel": "yes"},
    {"waterway": "canal"},
]


def osm_xml(ways):
    nodes = [node for _, way in ways for node in way]
    # Ids that fall, as some editors write them.
    lines = [f'<node id="{9000 - i}" lon="{lon}" lat="{lat}"/>' for i, (lon, lat) in enumerate(nodes)]
    for id_, (tags, way) in enumerate(ways, 1):
        lines += [f'<way id="{id_}">', *(f'<nd ref="{9000 - nodes.index(node)}"/>' for node in way)]
        lines += [*(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items()), "</way>"]
    return "\n".join(['<?xml version="1.0"?>', '<osm version="0.6">', *lines, "</osm>"]).encode()


def test_points_are_the_middles_of_equal_stretches_round_a_corner():
    corner = shapely.LineString([along(0)[::-1], along(50)[::-1], along(50, 50)[::-1]])
    stub = shapely.LineString([along(200)[::-1], along(205)[::-1]])
    points = points_along(np.array([stub, corner, stub]), 25)
    expected = np.array([along(12.5), along(37.5), along(50, 12.5), along(50, 37.5)])
    assert distance_m(points["lat"], points["lon"], *expected.T).max() < 0.01


@given(
    st.floats(-80, 80), st.lists(st.tuples(st.floats(0, 360), st.floats(0.01, 900)), min_size=1, max_size=6)
)
def test_every_point_is_on_a_street_at_any_latitude(lat, streets):
    lines = np.array([shapely.LineString([(10, lat), moved(lat, 10, *street)[::-1]]) for street in streets])
    points = points_along(lines, 25)
    assert abs(len(points) - sum(length for _, length in streets) / 25) <= 0.55 * len(streets)
    assert (
        shapely.distance(shapely.points(points[["lon", "lat"]]), shapely.multilinestrings(lines)) < 1e-8
    ).all()


@pytest.mark.parametrize("name", [None, "town.osm", "town.osm.bz2"])
def test_overpass_and_a_file_give_the_same_public_streets(services, tmp_path, name):
    ways = services.world.ways
    ways += [(tags, [along(0, 20 + i)[::-1], along(99, 20 + i)[::-1]]) for i, tags in enumerate(NOT_STREETS)]
    ways += [({"highway": "tertiary"}, [along(0, 1000)[::-1], along(99, 1000)[::-1]])]
    if name:
        (tmp_path / name).write_bytes(bz2.compress(osm_xml(ways)) if "bz2" in name else osm_xml(ways))
    points = street_points(OUTLINE, name and tmp_path / name, 25)
    assert distance_m(LAT, LON, points["lat"], points["lon"]) == pytest.approx(
        np.arange(12.5, 500, 25), abs=0.02
    )
    assert len(services.osm.requests) == (0 if name else 1)


def test_a_street_in_two_queries_counts_once_and_is_kept_for_next_time(services):
    outline = shapely.box(LON - 0.248, LAT - 0.002, LON + 0.1, LAT + 0.002)
    assert len(street_points(outline, None, 25)) == len(street_points(outline, None, 25)) == 20
    assert len(services.osm.requests) == 2


def test_a_partial_overpass_reply_is_not_taken_and_a_refusal_gets_30_seconds(services, clock):
    services.osm.fail((429, "<html>Too many</html>"), times=1)
    services.osm.fail((200, {"elements": [], "remark": "runtime error: Query timed out"}))
    with pytest.raises(ServiceError, match="stopped early"):
        street_points(OUTLINE, None, 25)
    assert min(clock.waits) >= 30
    services.osm.recover()
    assert len(street_points(OUTLINE, None, 25)) == 20


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no street file"), (b"a,b\n1,2", "not a whole"), (osm_xml([]), "no public streets")],
)
def test_a_bad_street_file_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "town.osm").write_bytes(content)
    with pytest.raises(InputError, match=message):
        street_points(None, tmp_path / "town.osm", 25)


def test_areas_with_no_streets_or_too_many_are_refused(services):
    with pytest.raises(InputError, match="too large for the public Overpass"):
        street_points(shapely.box(-125, 25, -66, 49), None, 25)
    with pytest.raises(InputError, match="at most 5,000,000"):
        points_along(np.array([shapely.LineString([(0, 0), (90, 0)])] * 20), 25)
    assert not services.osm.requests
    with pytest.raises(InputError, match="no public streets"):
        street_points(shapely.box(0, 0, 0.1, 0.1), None, 25)


def test_a_place_a_box_and_a_polygon_file_name_the_same_region(services, tmp_path):
    feature = {"type": "Feature", "properties": {}, "geometry": OUTLINE.__geo_interface__}
    (tmp_path / "town.geojson").write_text(json.dumps(feature))
    regions = [
        find_region(TOWN, None, None),
        find_region(f" {TOWN.upper()} ", None, None),
        find_region(None, OUTLINE.bounds, None),
        find_region(None, str(list(OUTLINE.bounds)), None),
        find_region(None, None, tmp_path / "town.geojson"),
    ]
    assert all(region.outline.equals(OUTLINE) for region in regions)
    assert regions[0].name == f"{TOWN}, Earth"
    assert len(services.osm.requests) == 1


def test_a_place_without_a_boundary_is_explained(services):
    services.world.places["A & B?"] = [{"type": "Point", "coordinates": [0, 0]}]
    with pytest.raises(InputError, match="only a point"):
        find_region("A & B?", None, None)
    with pytest.raises(InputError, match="no place for 'Atlantis'"):
        find_region("Atlantis", None, None)


def test_the_columbus_extract_has_streets_of_a_plausible_length(real_data):
    points = street_points(None, real_data / "maps" / "columbus.osm.pbf", 25)
    assert 30_000 < len(points) < 80_000
    assert points["lat"].between(39.8, 40.2).all()
