"""Cuts by several counts, by height, by level and with a least size."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import cut, linkage
from tests.oracles import canonical, host
from tests.samples import sample


def naive_cut(Z, k, size, weight=None):
    """Try each cut from the top, and keep the first with k large clusters, or with the most."""
    best, most = None, -1
    for parts in range(1, len(Z) + 2):
        labels = cut(Z, parts)
        large = np.bincount(labels, weight) >= size
        if most < large.sum() <= k:
            best, most = np.where(large[labels], labels, -1), large.sum()
    return best


def assert_same_partition(labels, expected):
    assert_array_equal(host(labels) == -1, expected == -1)
    assert_array_equal(canonical(labels), canonical(expected))
    assert set(host(labels).tolist()) - {-1} == set(range(len(set(expected) - {-1})))


def test_a_list_gives_a_column_for_each_cut(asarray):
    Z = linkage(sample("mixture", 60, 3), "average")
    for counts in ([2, 5, 10], range(2, 4), asarray([7])):
        labels = cut(asarray(Z), counts)
        assert type(labels) is type(asarray(Z))
        assert_array_equal(host(labels).T, [cut(Z, int(k)) for k in counts])
    assert_array_equal(cut(Z, height=[1, 2.5]).T, [cut(Z, height=1), cut(Z, height=2.5)])
    assert cut(Z, []).shape == (60, 0)
    for counts, message in [([2, 61], "more than"), ([2.5], "int"), ([[2]], "int")]:
        with pytest.raises(ValueError, match=message):
            cut(Z, counts)


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
def test_the_least_size_matches_a_naive_search(method):
    rng = np.random.default_rng(0)
    for _ in range(20):
        Z = linkage(rng.standard_t(2, size=(40, 2)), method)
        k, size = rng.integers(1, 8, 2)
        expected = naive_cut(Z, k, size)
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert_same_partition(cut(Z, k, min_cluster_size=size), expected)
        assert len(caught) == (len(set(expected) - {-1}) < k)
        plain = cut(Z, height=1.0)
        expected = np.where(np.bincount(plain)[plain] >= size, plain, -1)
        assert_same_partition(cut(Z, height=1.0, min_cluster_size=size), expected)


@pytest.mark.parametrize("size", [0, -1, "2", True, np.nan, 6])
def test_a_bad_least_size_is_refused(size):
    with pytest.raises(ValueError, match="min_cluster_size"):
        cut(linkage(sample("noise", 5, 2)), 1, min_cluster_size=size)
