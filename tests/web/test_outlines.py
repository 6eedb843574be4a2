import re

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from carcensus.web import outlines as module
from carcensus.web.outlines import outlines


def rings(path):
    return [
        np.reshape(list(map(int, re.findall(r"-?\d+", ring))), (-1, 2)).cumsum(axis=0)
        for ring in path.split("M")[1:]
    ]


@given(st.floats(-170, 170), st.floats(-70, 70), st.floats(1e-4, 1))
def test_a_square_on_the_ground_is_square_on_the_map_and_keeps_its_hole(lon, lat, size):
    wide = size / np.cos(np.radians(lat + size / 2))
    block = shapely.box(lon, lat, lon + wide, lat + size)
    yard = shapely.box(lon + wide / 4, lat + size / 4, lon + wide / 2, lat + size / 2)
    outside, hole = rings(outlines(np.array([block - yard]))["paths"][0])
    width, height = np.ptp(outside, axis=0)
    assert width == pytest.approx(height, rel=0.02)
    assert hole[:, 1].min() >= 0.48 * height  # south is down


def test_areas_across_the_date_line_are_neighbours():
    drawn = outlines(np.array([shapely.box(179, -17, 180, -16), shapely.box(-180, -17, -179, -16)]))
    assert drawn["width"] / drawn["height"] == pytest.approx(1.92, abs=0.02)


def test_detailed_boundaries_are_simplified_and_none_is_lost(monkeypatch):
    monkeypatch.setattr(module, "MAX_VERTICES", 1000)
    circles = shapely.buffer(shapely.points(np.arange(40), 0), 0.4, quad_segs=200)
    counts = [len(rings(path)[0]) for path in outlines(circles)["paths"]]
    assert min(counts) >= 8
    assert sum(counts) <= 1000
