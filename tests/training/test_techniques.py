import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carcensus.training.techniques import TECHNIQUES, Crops, Techniques, jittered
from carcensus.vision.detections import iou


@pytest.fixture
def examples(street):
    """One drawn car twice: as a street example and as a product photo."""
    return street.cars.iloc[[0, 0]].assign(street=[True, False], time_s=np.nan)


@given(st.floats(0.6, 0.99), st.integers(0, 1000))
def test_a_jittered_box_has_the_overlap_asked_for(overlap, seed):
    box = np.array([100.0, 50, 260, 140])
    moved = jittered(box, overlap, np.random.default_rng(seed))
    assert iou(moved[None], box[None])[0, 0] == pytest.approx(overlap, abs=0.01)


def test_measured_sizes_and_overlaps_replace_the_typical_ones():
    rng = np.random.default_rng(0)
    measured = Techniques(
        street_sizes_px=np.r_[[10] * 500, np.linspace(60, 70, 30)], overlaps=np.full(30, 0.55)
    )
    assert all(60 <= measured.street_size_px(rng) <= 70 for _ in range(50))
    assert measured.overlap(rng) == 0.55
    assert np.median([Techniques().street_size_px(rng) for _ in range(400)]) == pytest.approx(100, abs=10)


@pytest.mark.parametrize(
    ("chosen", "changed"),
    [
        ([], [False, False]),
        (["iou-jitter"], [True, False]),
        (["resolution-matching"], [False, True]),
        (["blur"], [True, True]),
    ],
)
def test_each_technique_alters_only_its_own_kind_of_example(examples, chosen, changed):
    crops = Crops(examples, Techniques(chosen, street_sizes_px=np.full(30, 60)))
    assert [crops.altered(row, np.random.default_rng(0)) != crops[row] for row in range(2)] == changed
    assert crops.alterable.tolist() == changed


def test_a_street_example_is_drawn_ten_times_as_often(examples):
    rows, _ = Crops(examples, Techniques(["street-weighting"])).draw(
        np.ones(2, bool), 550, np.random.default_rng(0)
    )
    assert (rows == 1).sum() == pytest.approx(50, abs=20)
    assert Crops(examples, Techniques(TECHNIQUES[1:])).weights.tolist() == [1, 1]
