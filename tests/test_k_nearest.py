"""``k`` neighbours against a brute force and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust._core.clusters import from_rows
from gpuclust._neighbors import k_nearest
from tests.oracles import host, squared_distances
from tests.samples import SHAPES, sample


def brute_k_nearest(X, Y, k):
    d2 = np.array([squared_distances(x, X if Y is None else Y) for x in X])
    if Y is None:
        np.fill_diagonal(d2, np.inf)
    ids = np.argsort(d2, axis=1, kind="stable")[:, :k]
    return ids, np.take_along_axis(d2, ids, axis=1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "d", "k"), [(300, 3, 7), (900, 24, 1), (900, 70, 15), (400, 40, 300)]
)
def test_equals_brute_force(shape, n, d, k):
    X = sample(shape, n, d)
    found = k_nearest.k_nearest_neighbors(from_rows(X), None, k)
    assert_array_equal(found, brute_k_nearest(X, None, k))


@pytest.mark.parametrize("shape", ["mixture", "grid", "copies"])
@pytest.mark.parametrize("k", [1, 6, 90])
def test_against_other_rows_in_several_blocks(strict, monkeypatch, shape, k):
    monkeypatch.setattr(k_nearest, "_MOST_PLACES", 40 * k)
    X, Y = np.split(sample(shape, 140, 8), [50])
    for put in (np.array, strict):
        found = k_nearest.k_nearest_neighbors(from_rows(put(X)), from_rows(put(Y)), k)
        assert_array_equal([host(part) for part in found], brute_k_nearest(X, Y, k))


def test_many_identical_rows():
    ids, d2 = k_nearest.k_nearest_neighbors(from_rows(np.ones((100_000, 3))), None, 3)
    assert ids[[0, 2, -1]].tolist() == [[1, 2, 3], [0, 1, 3], [0, 1, 2]]
    assert not d2.any()
