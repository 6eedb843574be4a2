import numpy as np
import pytest

from carcensus.errors import InputError, ServiceError
from carcensus.sources.acs import TOPICS, acs_table
from tests.sources.servers import CENSUS_KEY


def line(variable, estimate, margin):
    return {f"{variable}E": estimate, f"{variable}M": margin}


def income(estimate, margin=1000):
    return line("B19013_001", estimate, margin)


def households(total, margin, owners, renters):
    return line("B25044_001", total, margin) | line("B25044_003", owners, 3) | line("B25044_010", renters, 4)


@pytest.fixture(autouse=True)
def census(services):
    services.census.figures = {
        "1400000US01001000100": income(50_000)
        | households(100, 10, 10, 20)
        | line("B01003_001", 9, -555555555),
        "1400000US39049000100": income(250_001, -333333333) | households(100, 40, 10, 20),
        "1400000US39049000200": income(-666666666, -222222222) | households(0, 10, 0, 0),
        "1500000US390490001001": income(61_000),
        "1600000US3918000": income(62_000),
        "860Z200US02134": income(63_000),
        "860Z200US39049": income(64_000),
        "0500000US39049": income(65_000),
        "0500000US01001": income(66_000),
    }
    return services.census


@pytest.fixture(params=["no key", "key"])
def either_route(request, monkeypatch):
    if request.param == "key":
        monkeypatch.setenv("CENSUS_API_KEY", CENSUS_KEY)


TRACTS = ["01001000100", "39049000100", "39049000200"]


def test_missing_value_codes_never_pass_as_numbers(either_route, census):
    table = acs_table("acs:income", [*TRACTS, "56001000100", "unplaced"])
    assert table["area"].tolist() == TRACTS
    np.testing.assert_equal(table["income"].to_numpy(), [50_000, 250_001, np.nan])
    np.testing.assert_equal(table["income_moe"].to_numpy(), [1000, np.nan, np.nan])
    assert table["income_capped"].tolist() == [False, True, False]
    assert acs_table("population", TRACTS[:1]).iloc[0].tolist() == [TRACTS[0], 9, 0]
    census.recover()
    assert acs_table("ACS:Income", TRACTS).equals(table)
    assert not census.requests


def test_a_share_has_the_margin_of_a_proportion_or_else_a_ratio(either_route):
    table = acs_table("no_vehicle", TRACTS)
    np.testing.assert_allclose(table["no_vehicle"], [0.3, 0.3, np.nan])
    np.testing.assert_allclose(table["no_vehicle_moe"], [0.04, 0.13, np.nan])  # √(25 - 9), √(25 + 144)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["390490001001"], [61_000]),
        (["1600000US3918000"], [62_000]),
        (["2134", "39049"], [63_000, 64_000]),
        (["39049", "01001"], [65_000, 66_000]),
        (["1001000100"], [50_000]),
    ],
    ids=["block group", "place", "ZIP codes", "counties", "a tract that lost its zero"],
)
def test_the_kind_of_area_is_worked_out_from_the_ids(either_route, ids, expected):
    table = acs_table("B19013_001E", ids)
    assert (table["area"].tolist(), table["B19013_001E"].tolist()) == (ids, expected)


def test_older_zctas_need_a_key_and_a_state(monkeypatch, census):
    with pytest.raises(InputError, match="before 2021, set CENSUS_API_KEY"):
        acs_table("income@2019", ["02134"])
    monkeypatch.setenv("CENSUS_API_KEY", CENSUS_KEY)
    census.fail((400, "There was an error while running your query."), times=1)
    assert acs_table("income@2019", ["02134"])["income"].tolist() == [63_000]
    assert census.requests[0].path == "/data/2019/acs/acs5"


@pytest.mark.parametrize("refusal", [(302, "", {"Location": "/login"}), (200, "<title>Invalid Key</title>")])
def test_a_refused_key_is_not_kept_as_no_data(monkeypatch, census, refusal):
    monkeypatch.setenv("CENSUS_API_KEY", CENSUS_KEY)
    census.fail(refusal, times=1)
    with pytest.raises(ServiceError, match="rejected the key"):
        acs_table("income", TRACTS)
    assert len(acs_table("income", TRACTS)) == 3


@pytest.mark.parametrize(
    ("name", "ids", "message"),
    [
        ("wealth", TRACTS, "must be one of income, population"),
        ("income@last", TRACTS, "acs:income@2019"),
        ("B19013_002", TRACTS, "has no line 002"),
        ("income", ["892a9500b2fffff"], "--areas zcta"),
        ("income", ["56001000100"], "None of the 1 areas is a tract"),
    ],
)
def test_mistakes_are_named(name, ids, message):
    with pytest.raises(InputError, match=message):
        acs_table(name, ids)


def test_education_bands_cover_every_line_once_and_fit_one_call():
    bands = [TOPICS[name].lines for name in ("no_diploma", "high_school", "some_college", "education")]
    assert [number for band in bands for number in band] == list(range(2, 26))
    assert max(2 * len(topic.lines) + 3 for topic in TOPICS.values()) <= 50
