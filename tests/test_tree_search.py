import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust._core.clusters import from_rows, power_sum
from gpuclust._core.criteria import NEAREST
from gpuclust._core.search import SAFETY
from gpuclust._native import row_search
from gpuclust._native.tree_search import search_tree
from gpuclust._neighbors.search import in_spatial_order
from tests.samples import sample


@pytest.mark.parametrize("fewest_queries", [0, 10**9], ids=["rows", "clusters"])
@pytest.mark.parametrize("shape", ["mixture", "grid", "copies", "offset"])
@pytest.mark.parametrize(("n", "d", "k"), [(9, 1, 15), (400, 3, 16), (400, 5, 1), (300, 13, 7)])
@pytest.mark.parametrize("bounded", [False, True])
def test_lists_equal_a_full_sort(monkeypatch, fewest_queries, shape, n, d, k, bounded):
    monkeypatch.setattr(row_search, "_FEWEST_QUERIES", fewest_queries)
    X = sample(shape, 400, d)[:n]
    first_row = np.random.default_rng(0).permutation(n)
    side = in_spatial_order(from_rows(X)._replace(first_row=first_row))
    side = side._replace(groups=side.ids // 2)
    d2 = power_sum(X - X[side.ids, None], 2)
    upper_bound = np.sort(d2)[:, 5] if bounded else np.full(n, np.inf)
    d2[(side.groups[:, None] == np.arange(n) // 2) | (d2 > upper_bound[:, None])] = np.inf
    order = np.lexsort((np.broadcast_to(first_row, d2.shape), d2))[:, :k]
    costs = np.take_along_axis(d2, order, axis=1)

    found = search_tree(side, side, NEAREST, k, upper_bound)
    assert_array_equal(found.shortlist.ids[:, :n], np.where(costs < np.inf, order, -1))
    bounds = np.minimum(costs, upper_bound[:, None]) * SAFETY
    assert_array_equal(found.shortlist.bounds[:, :n], bounds)
    assert_array_equal(found.shortlist.lower_bound, bounds[:, -1])
    assert_array_equal(found.cost, costs[:, 0])
