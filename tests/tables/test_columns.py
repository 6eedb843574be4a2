import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.errors import InputError
from carcensus.tables.columns import find_column, parse_numbers, parse_positions, parse_times
from carcensus.tables.identifiers import area_ids, join_keys


def cells(*values, name="x"):
    return pd.Series(values, dtype="str", name=name)


def test_columns_are_found_whatever_their_spelling():
    table = pd.DataFrame(columns=["ZIP Code", "Latitude (deg)", "Año"])
    assert find_column(table, "zip", "zip_code") == "ZIP Code"
    assert find_column(table, "latitude") == "Latitude (deg)"
    assert find_column(table, "ano") == "Año"
    assert find_column(table, "make", required=False) is None
    with pytest.raises(InputError, match="no column named make; its columns are ZIP Code"):
        find_column(table, "make")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["0,125", "1,125"], [0.125, 1.125]),
        (["$1,200", "12 €", "5%"], [1200, 12, 5]),
        (["−1.5", "(2)", "４２", "1E3"], [-1.5, -2, 42, 1000]),
        (["n/a", None, "(X)", "-", "3"], [np.nan] * 4 + [3]),
    ],
)
def test_numbers(written, meant):
    np.testing.assert_array_equal(parse_numbers(cells(*written)), meant)


@pytest.mark.parametrize("wrong", ["about 5", "#DIV/0!", "inf", "1,5", "1 2", "2,500-", "1.2.3"])
def test_a_cell_that_is_no_number_is_named(wrong):
    with pytest.raises(InputError, match="row 2, column x"):
        parse_numbers(cells("1.5", "2.5", wrong))


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_money_in_any_locale_reads_back(cents, marks):
    written = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert parse_numbers(cells(*written)).tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("written", "offset"),
    [
        ("2024-01-31T14:30:00", None),
        ("2024:01:31 14:30:00", None),
        ("2024/1/31 14:30", None),
        ("31/01/2024 14:30", None),
        ("1/31/24 2:30 PM", None),
        ("31.01.2024 14:30", None),
        ("31 Jan 2024 14:30", None),
        ("January 31, 2024 2:30 pm", None),
        ("45322.6041666667", None),
        ("20240131T143000Z", 0),
        ("2024-01-31T14:30:00.000Z", 0),
        ("2024-01-31 14:30:00-03:30", -210),
        ("2024-01-31 14:30:00 +0100", 60),
        ("2024-01-31 14:30:00+02", 120),
        ("1706711400", 0),
        ("1706711400000", 0),
    ],
)
def test_times(written, offset):
    times = parse_times(cells(written, None))
    assert times["taken_at"].tolist() == [pd.Timestamp("2024-01-31 14:30"), pd.NaT]
    assert times["utc_offset_min"].tolist() == [pd.NA if offset is None else offset, pd.NA]


def test_one_clear_date_settles_the_order_of_the_column():
    assert parse_times(cells("01/02/2024", "13/02/2024"))["taken_at"].dt.month.tolist() == [2, 2]
    assert parse_times(cells("01/02/2024", "01/13/2024"))["taken_at"].dt.month.tolist() == [1, 1]
    with pytest.raises(InputError, match="day or the month first"):
        parse_times(cells("01/02/2024", "03/02/2024"))


@pytest.mark.parametrize("wrong", ["soon", "2024-02-30", "14:30", "2019", "3 Jan", "2024-01-31 14:30 EST"])
def test_a_cell_that_is_no_time_is_named(wrong):
    with pytest.raises(InputError, match="row 1, column x"):
        parse_times(cells("2024-01-31", wrong))


@given(st.text("0123456789-/.:, TZ+JanPM", max_size=24))
def test_any_text_is_parsed_or_refused(text):
    for parse in (parse_numbers, parse_times):
        try:
            assert len(parse(cells(text))) == 1
        except InputError as error:
            assert "row 0" in str(error)


def test_positions():
    table = pd.DataFrame(
        {"Latitude": cells("42,5", "0", None, "42°30'N"), "LNG": cells("-71,125", "0", "3", "71 W")}
    )
    np.testing.assert_array_equal(
        parse_positions(table), [[42.5, np.nan, np.nan, 42.5], [-71.125, np.nan, np.nan, -71]]
    )
    assert np.isnan(parse_positions(pd.DataFrame({"path": ["a"]}), required=False)).all()


@pytest.mark.parametrize(
    ("lat", "lon", "cause"),
    [(-122.4, 37.8, "swapped"), (-71.1, 42.3, "swapped"), (4.2e6, 5.5e5, "projected"), (42, 200, "between")],
)
def test_impossible_positions_are_explained(lat, lon, cause):
    with pytest.raises(InputError, match=cause):
        parse_positions(pd.DataFrame({"lat": [lat], "lon": [lon]}))


def test_codes_keep_or_regain_their_zeros():
    zips = cells("8600000US02134", "ZCTA5 00601", "2134", "2134.0", "02134-1001", name="ZIP Code")
    assert area_ids(zips).tolist() == ["02134", "00601", "02134", "02134", "02134"]
    assert area_ids(pd.Series([6037101110], name="GEOID")).tolist() == ["06037101110"]
    assert area_ids(pd.Series([7, 12], name="ward")).tolist() == ["7", "12"]
    assert join_keys(cells("02134", "St. Louis, MO", "Cañon City")).tolist() == [
        "2134",
        "st louis mo",
        "canon city",
    ]
