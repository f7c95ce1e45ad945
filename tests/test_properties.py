"""Seeded property tests over generated tables."""

import pytest

pytest.importorskip("hypothesis")
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpuclust import FINCH, linkage, nearest_neighbors
from gpuclust._algorithms.finch import REPRESENTATIVES
from gpuclust._model.linkages import LINKAGES
from tests.oracles import assert_greedy, brute_neighbors, host
from tests.strategies import tables


@given(X=tables(400))
def test_backends_agree_with_brute_force(strict, X):
    expected = brute_neighbors(X)
    assert_array_equal(nearest_neighbors(X), expected)
    assert_array_equal([host(part) for part in nearest_neighbors(strict(X))], expected)


@pytest.mark.parametrize("method", LINKAGES)
@given(X=tables(24))
def test_every_merge_is_a_cheapest_pair(any_route, method, X):
    assert_greedy(linkage(X, method), X, method)


@given(X=tables(90), method=st.sampled_from(["single", "complete", "ward", "inter", "intra"]))
def test_backends_agree_to_the_bit(strict, large_routes, X, method):
    assert_array_equal(host(linkage(strict(X), method)), linkage(X, method))


@pytest.mark.parametrize("method", ["ward", "centroid", "median", "density"])
@given(X=tables(200))
def test_the_memory_budget_changes_nothing(method, X):
    assert_array_equal(linkage(X, method, memory_budget=1), linkage(X, method))


@given(X=tables(200), representative=st.sampled_from(REPRESENTATIVES), early=st.booleans())
def test_finch_backends_agree(strict, X, representative, early):
    ours, portable = (
        FINCH(representative=representative, early_exit=early).fit(rows) for rows in (X, strict(X))
    )
    assert_array_equal(host(portable.partitions_), ours.partitions_)
    assert_array_equal(host(portable.labels_), ours.labels_)
