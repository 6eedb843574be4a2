import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus import geo


def test_a_degree_across_the_date_line():
    assert geo.distance_m(0, 179.5, 0, -179.5) == pytest.approx(111_195, abs=1)
    assert geo.bearing_deg(0, 179.5, 0, -179.5) == pytest.approx(90)


@given(st.floats(-80, 80), st.floats(-180, 180), st.floats(1, 359), st.floats(1, 200))
def test_a_step_has_its_length_and_bearing(lat, lon, towards_deg, metres):
    reached = geo.moved(lat, lon, towards_deg, metres)
    assert geo.distance_m(lat, lon, *reached) == pytest.approx(metres, rel=1e-3)
    assert geo.bearing_deg(lat, lon, *reached) == pytest.approx(towards_deg, abs=0.1)
