import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.catalogs.catalog import load_catalog
from carcensus.errors import InputError
from carcensus.retrieval.query import parse_query


def read(text):
    return parse_query(text, load_catalog()).understood()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("silver Toyota pickup", {"colour": "silver", "make": "Toyota", "body": "pickup"}),
        ("silvr toyta pikup", {"colour": "silver", "make": "Toyota", "body": "pickup"}),
        ("2015-2018 civic", {"year": "2015-2018", "model": "Civic"}),
        ("hundai elantra 2015–18", {"year": "2015-2018", "make": "Hyundai", "model": "Elantra"}),
        ("Toyota camery LE", {"make": "Toyota", "model": "Camry", "ignored": "le"}),
        ("F150", {"model": "F-150"}),
        ("honda cr v", {"make": "Honda", "model": "CR-V"}),
        ("BMW 328i", {"make": "BMW", "model": "3 Series", "ignored": "i"}),
        ("Peugeot 2008", {"make": "Peugeot", "model": "2008"}),
        ("2008 Skoda", {"make": "Škoda", "year": "2008"}),
        ("Range Rover", {"make": "Land Rover", "model": "Range Rover"}),
        ("gray or dark blue mini vans", {"colour": "grey or blue", "body": "minivan"}),
        ("chevy pick-up truck before 2000", {"make": "Chevrolet", "body": "pickup", "year": "to 1999"}),
        ("1990s volvo estate", {"make": "Volvo", "body": "wagon", "year": "1990-1999"}),
        ("red buses", {"colour": "red", "kind": "bus"}),
        ("van with a red ladder", {"body": "van", "text": "van with a red ladder"}),
        ("food truck", {"kind": "truck", "text": "food truck"}),
        ("city bus", {"kind": "bus", "text": "city bus"}),
        ("police car", {"kind": "car", "text": "police car"}),
        (
            "white SUV, 14:00-15:00, northbound",
            {"colour": "white", "body": "suv", "after": "14:00", "before": "15:00", "direction": "north"},
        ),
    ],
)
def test_words_are_read_as_attributes(text, expected):
    assert read(text) == expected


def test_every_model_is_found_by_its_own_name_with_no_free_text():
    catalog = load_catalog()
    missed = []
    for make, model in catalog.table[["make", "model"]].drop_duplicates().to_numpy():
        query = parse_query(f"{make} {model}", catalog)
        if query.text or query.makes != [make] or not ((make, model) in query.models or query.terms):
            missed.append((make, model, query.understood()))
    assert missed == []


def test_a_long_query_is_refused():
    with pytest.raises(InputError, match="at most 200"):
        read("red " * 60)


WORDS = ["ford", "2015", "-", "to", "14:00", "with", "red", "x5", "vans", "toyta", "328", "after", "'s", "²"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=8), max_size=8).map(" ".join))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        assert all(read(text).values())
