import pytest

from carcensus.errors import InputError, ServiceError
from carcensus.sources.us_census import boundaries
from tests.sources.boundary_files import boundary_files
from tests.sources.servers import PAGE

BOTH_STATES = (-83.1, 39.9, -82.9, 40.1)
FILES = boundary_files()


@pytest.fixture(autouse=True)
def census(services):
    services.census.files = FILES
    return services.census


def test_tracts_come_from_each_state_touched_and_are_kept(census):
    tracts = boundaries("tract", BOTH_STATES)
    assert (tracts["area"].tolist(), tracts.crs) == (["01001000100", "39049000100"], "EPSG:4326")
    assert boundaries("tract", (-82.9, 40, -82.9, 40))["area"].tolist() == ["39049000100"]
    assert len(census.requests) == 3


def test_zctas_come_from_the_decennial_file_with_their_zeros():
    assert boundaries("zcta", BOTH_STATES)["area"].tolist() == ["02134", "43210"]


def test_mistakes_are_named():
    with pytest.raises(InputError, match="only the United States"):
        boundaries("tract", (2, 48, 3, 49))
    with pytest.raises(InputError, match="Check the year"):
        boundaries("tract", BOTH_STATES, year=2031)


@pytest.mark.parametrize("refusal", [PAGE, (403, ""), (429, ""), (200, b"PK and no more")])
def test_a_refusal_is_not_kept_as_a_file(census, refusal):
    census.fail(refusal, on="39_tract")
    with pytest.raises(ServiceError):
        boundaries("tract", BOTH_STATES)
    census.recover()
    assert len(boundaries("tract", BOTH_STATES)) == 2
