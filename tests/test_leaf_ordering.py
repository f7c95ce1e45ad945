import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpuclust import linkage
from tests.oracles import host
from tests.samples import sample


def path_length(order, distances):
    return distances[order[:-1], order[1:]].sum()


def all_orders(Z):
    orders = [[[leaf]] for leaf in range(len(Z) + 1)]
    for a, b in Z[:, :2].astype(int):
        forward = [x + y for x in orders[a] for y in orders[b]]
        orders.append(forward + [order[::-1] for order in forward])
    return orders[-1]


def shortest_path(Z, distances):
    """Run the dynamic programme on whole matrices, with infinity where no path can end."""
    nodes = [([leaf], np.zeros((1, 1))) for leaf in range(len(Z) + 1)]
    for a, b in Z[:, :2].astype(int):
        (left, left_paths), (right, right_paths) = nodes[a], nodes[b]
        crossings = (left_paths[:, :, None] + distances[np.ix_(left, right)]).min(axis=1)
        across = (crossings[:, :, None] + right_paths).min(axis=1)
        paths = np.block([[left_paths + np.inf, across], [across.T, right_paths + np.inf]])
        nodes.append((left + right, paths))
    return nodes[-1][1].min()


@pytest.mark.parametrize("method", ["single", "complete", "centroid"])
@pytest.mark.parametrize("shape", ["noise", "grid", "copies", "tails"])
def test_equals_brute_force(method, shape):
    for n in range(2, 11):
        X = sample(shape, n, 3, seed=n)
        distances = squareform(pdist(X))
        Z = linkage(X, method, optimal_ordering=True)
        best = min(path_length(order, distances) for order in all_orders(Z))
        assert_allclose(path_length(hierarchy.leaves_list(Z), distances), best, rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "canberra"])
@pytest.mark.parametrize("method", ["single", "complete"])
def test_large_trees_are_optimal_and_only_flipped(method, metric):
    X = sample("noise", 450, 4)
    condensed = pdist(X, metric)
    distances = squareform(condensed)
    plain = linkage(X, method, metric)
    best = shortest_path(plain, distances)
    for Z in (linkage(X, method, metric, True), linkage(condensed, method, optimal_ordering=True)):
        assert_array_equal(np.sort(Z[:, :2]), plain[:, :2])
        assert_allclose(Z[:, 2:], plain[:, 2:], rtol=1e-9)
        assert_allclose(path_length(hierarchy.leaves_list(Z), distances), best, rtol=1e-10)


def test_a_tree_that_scipy_orders_badly(asarray):
    X = np.array([[14.0, 16], [2, 3], [9, 11], [15, 7]])
    Z = host(linkage(asarray(X), "complete", optimal_ordering=True))
    assert round(path_length(hierarchy.leaves_list(Z), squareform(pdist(X))), 2) == 26.76


def test_an_ordering_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match="optimal ordering of 1,000,000 rows"):
        linkage(sample("noise", 10**6, 2), "average", optimal_ordering=True)
    with pytest.raises(MemoryError, match="optimal ordering of 100 rows"):
        linkage(pdist(sample("noise", 100, 2)), optimal_ordering=True, memory_budget=100_000)
