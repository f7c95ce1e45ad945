"""Caps on launches, compiles and float64 work."""

import pytest

from asv_bench.benchmarks.data import generated
from tests.gpu import counts


@pytest.mark.parametrize(
    ("count", "most"),
    [
        (counts.launches_in_a_ward_round, 100),
        (counts.launches_for_a_birch_block, 200),
        (counts.kernels_in_the_first_use_check, 30),
        (counts.launches_to_find_a_duplicate, 30),
    ],
)
def test_counts(machine, count, most):
    assert count() <= most


def test_float32_settles_tight_groups(machine):
    assert counts.share_left_to_float64(generated("tight", 700, 16)) <= 0.1


def test_float32_settles_most_of_kdd(machine, dataset):
    assert counts.share_left_to_float64(dataset("kddcup99_10pct")[0][:800]) <= 0.1
