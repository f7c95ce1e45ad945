"""Caps on launches, compiles and float64 work."""

import pytest

from tests.gpu import counts


@pytest.mark.parametrize(
    ("count", "most"),
    [
        (counts.launches_in_a_ward_round, 100),
        (counts.launches_for_a_birch_block, 200),
        (counts.kernels_in_the_first_use_check, 30),
        (counts.launches_to_find_a_duplicate, 30),
        (counts.percent_of_tight_left_to_float64, 10),
    ],
)
def test_counts(machine, count, most):
    assert count() <= most


def test_float32_settles_most_of_kdd(machine, shared):
    assert counts.percent_of_kdd_left_to_float64() <= 10
