from itertools import count, islice

from carcensus.parallel import map_in_order


def test_results_keep_their_order_and_an_endless_input_is_read_only_a_little_ahead():
    numbers = count()
    assert list(islice(map_in_order(lambda number: number * 2, numbers, workers=3), 50)) == list(
        range(0, 100, 2)
    )
    assert next(numbers) < 70
