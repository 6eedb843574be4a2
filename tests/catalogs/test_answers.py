import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.catalogs.answers import answers, colour_answers, runners_up
from carcensus.catalogs.catalog import Catalog

ALL = np.arange(5)[None]


def test_the_model_belongs_to_the_likeliest_make(small):
    p = np.array([[0.1, 0.25, 0.25, 0.4, 0]])
    row = answers(small, ALL, p).iloc[0]
    assert (row.make, row.model, row.body, row.class_index) == ("Toyota", "Camry", "sedan", 1)
    assert (row.make_p, row.model_p, row.body_p) == pytest.approx((0.6, 0.35, 0.75))
    assert (row.year, row.year_start, row.year_end) == (2013, 2012, 2017)
    assert row.year_p == pytest.approx(0.65)
    assert not row.make_sure
    assert [one["model"] for one in runners_up(small, ALL, p, count=9)[0]] == ["Civic", "Camry", "RAV4"]


def test_the_year_is_never_in_the_future(small):
    row = answers(small, ALL, np.array([[0, 0, 1.0, 0, 0]]), year=2019).iloc[0]
    assert (row.year_end, row.year_sure) == (2020, True)


def test_no_evidence_gives_no_answer(small):
    row = answers(small, ALL, np.zeros((1, 5))).iloc[0]
    assert row[["make", "model", "year", "year_start", "body"]].isna().all()
    assert row.class_index == -1
    assert answers(small, ALL[:0], np.zeros((0, 5))).empty


def test_what_a_catalog_lacks_stays_unknown():
    catalog = Catalog.from_table(pd.DataFrame({"make": ["Tata"], "model": ["Nexon"]}))
    row = answers(catalog, np.zeros((1, 3), int), np.array([[1.0, 0, 0]])).iloc[0]
    assert row.model_sure
    assert row[["year", "body"]].isna().all()
    assert (row.year_p, row.body_p) == (0, 0)


@given(st.permutations(range(5)), st.integers(0, 1000))
def test_the_order_of_classes_does_not_matter(small, order, seed):
    p = np.random.default_rng(seed).dirichlet(np.ones(5), 4)
    straight = answers(small, np.repeat(ALL, 4, 0), p)
    pd.testing.assert_frame_equal(answers(small, np.tile(order, (4, 1)), p[:, order]), straight)
    assert (straight.model_p <= straight.make_p + 1e-12).all()


def test_colours():
    found = colour_answers(np.array([[0.1, 0.9], [0, 0]]), ("red", "blue"))
    assert found.colour.fillna("unknown").tolist() == ["blue", "unknown"]
    assert found.colour_sure.tolist() == [True, False]
