import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from carcensus.vision.candidates import Candidates, fused, one_per_vehicle

CAR, TRUCK = np.eye(4)[:2]
NONE = Candidates(np.zeros((0, 4)), np.zeros((0, 4)))


def candidates(*rows):
    return Candidates(np.array([box for box, _ in rows], float), np.array([scores for _, scores in rows]))


def test_a_car_box_and_a_truck_box_of_one_vehicle_become_one():
    merged = one_per_vehicle(
        candidates(([0, 0, 50, 30], 0.6 * CAR), ([0, 0, 50, 30], 0.9 * TRUCK), ([60, 0, 90, 30], 0.7 * CAR))
    )
    np.testing.assert_allclose(merged.boxes, [[0, 0, 50, 30], [60, 0, 90, 30]])
    np.testing.assert_allclose(merged.kind_scores, [0.9 * TRUCK, 0.7 * CAR])


def test_a_vehicle_that_both_find_outscores_one_that_either_finds():
    first, second, third = ([x, 0, x + 70, 70] for x in (0, 100, 200))
    queries, cells = candidates((first, CAR), (second, CAR)), candidates((second, CAR), (third, CAR))
    found = fused(queries, queries.boxes, cells)
    np.testing.assert_allclose(found.boxes, [second, third, first])
    np.testing.assert_allclose(found.scores, [1, 0.7, 0.3])


def test_a_door_is_no_second_car_but_a_distant_car_seen_past_the_bonnet_is():
    whole, door, distant = [0, 0, 400, 250], [100, 50, 220, 200], [350, 5, 380, 25]
    queries = candidates((whole, CAR))
    found = fused(queries, queries.boxes, candidates((door, 0.7 * CAR), (distant, 0.6 * CAR)))
    np.testing.assert_allclose(found.boxes, [whole, distant])


def test_a_car_that_detr_takes_for_something_else_still_gets_its_outline():
    outline = np.array([[100.0, 20, 200, 220]])
    found = fused(NONE, outline, candidates(([95, 60, 205, 180], 0.8 * CAR)))
    np.testing.assert_allclose(found.boxes, outline)


@given(st.integers(0, 2**32), st.integers(0, 30), st.integers(0, 30))
def test_any_candidates_give_ordered_probabilities_and_no_more_boxes(seed, n_queries, n_cells):
    rng = np.random.default_rng(seed)

    def random(count):
        corners = rng.uniform(0, 200, (count, 2))
        boxes = np.hstack([corners, corners + rng.uniform(1, 300, (count, 2))])
        return Candidates(boxes, rng.dirichlet(np.ones(5), count)[:, :4])

    queries = random(n_queries)
    found = fused(queries, queries.boxes, random(n_cells))
    assert len(found.boxes) <= n_queries + n_cells
    assert (found.boxes[:, 2:] > found.boxes[:, :2]).all()
    assert (np.diff(np.r_[1, found.scores, 0]) <= 1e-9).all()
