from dataclasses import astuple

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.catalogs.catalog import load_catalog
from carcensus.catalogs.names import match_classes, match_makes, match_models, parse_label


def test_makes_as_registries_spell_them():
    spelt = {
        "CHEVR": "Chevrolet", "Mercedes Benz": "Mercedes-Benz", "vw": "Volkswagen", "SKODA": "Škoda",
        "TOYT": "Toyota", "Mitsubushi": "Mitsubishi", "OTHER/UNK": None, "": None, None: None,
    }  # fmt: skip
    assert match_makes(load_catalog(), list(spelt)).tolist() == list(spelt.values())


@pytest.mark.parametrize(
    ("make", "name", "model"),
    [
        ("Ford", "F150", "F-150"),
        ("Ford", "Mustang Mach E GT", "Mustang Mach-E"),
        ("Toyota", "CAMRY LE", "Camry"),
        ("Toyota", "Corola", "Corolla"),
        ("BMW", "328i", "3 Series"),
        ("BMW", "M340i", "3 Series"),
        ("BMW", "M3", "M3"),
        ("Mercedes", "C300", "C-Class"),
        ("Lexus", "RX350", "RX"),
        ("Mazda", "Mazda 3", "3"),
        ("Chrysler", "Town & Country", "Town and Country"),
        ("Peugeot", "309", "309"),
        ("Peugeot", "310", None),
        ("Nobody", "Camry", None),
        ("Toyota", None, None),
    ],
)
def test_models_with_trims_and_slips(make, name, model):
    assert match_models(load_catalog(), [make], [name])[0] == model


def test_every_name_matches_itself():
    table = load_catalog().table
    assert match_makes(load_catalog(), table.make.str.upper()).tolist() == table.make.tolist()
    assert match_models(load_catalog(), table.make, table.model.str.upper()).tolist() == table.model.tolist()


def test_a_partial_name_means_every_class_that_fits(small):
    names = pd.DataFrame(
        {"make": ["toyota"] * 3, "model": [None, "camry", "camry"], "year": [None, 2008, 1990]}
    )
    assert sorted(match_classes(small, names).to_numpy().tolist()) == [[0, 0], [0, 1], [0, 2], [1, 0]]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("2012 Audi A4 Sedan", ("Audi", "A4", 2012, "sedan")),
        ("Land Rover Range Rover SUV 2012", ("Land Rover", "Range Rover", 2012, "suv")),
        ("ford_f-150_2010-2014", ("Ford", "f-150", 2012, None)),
        ("toyota-camry-2012", ("Toyota", "camry", 2012, None)),
        ("Peugeot 2008", ("Peugeot", "2008", None, None)),
        ("Tesla Roadster", ("Tesla", "Roadster", None, None)),
        ("Mercedes-Benz GLC Coupe", ("Mercedes-Benz", "GLC Coupe", None, None)),
        ("Zastava 101", ("Zastava", "101", None, None)),
        ("kia", ("Kia", None, None, None)),
    ],
)
def test_labels_are_taken_apart(text, parts):
    assert astuple(parse_label(load_catalog(), text)) == parts


@given(st.text(max_size=30))
def test_any_text_gives_a_known_model_or_none(small, text):
    label = parse_label(small, text)
    assert match_models(small, [label.make], [label.model])[0] in {None, *small.table.model}
