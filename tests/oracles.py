"""Slow, obvious versions of the algorithms, written from their definitions."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpuclust._backends.transfer import to_host
from gpuclust._validation.inputs import as_array


def host(array):
    return to_host(as_array(array))


def squared_distances(x, Y):
    """Square the differences from one row, and sum them by halving."""
    values = np.zeros((len(Y), 1 << (Y.shape[1] - 1).bit_length()))
    values[:, : Y.shape[1]] = (Y - x) ** 2
    while values.shape[1] > 1:
        values = np.add(*np.hsplit(values, 2))
    return values[:, 0]


def brute_neighbors(X, Y=None, rows=None):
    ids, distances = [], []
    for i in range(len(X)) if rows is None else rows:
        d2 = squared_distances(X[i], X if Y is None else Y)
        if Y is None:
            d2[i] = np.inf
        ids.append(d2.argmin())
        distances.append(np.sqrt(d2.min()))
    return np.array(ids), np.array(distances)


def sse(rows):
    rows = rows - rows[0]
    return ((rows - rows.mean(axis=0)) ** 2).sum()


def height(method, X, a, b):
    """Return a linkage's height for two clusters, each a dict from row to midpoint weight."""
    origin = X[next(iter(a))]
    A, B = X[list(a)] - origin, X[list(b)] - origin
    wa, wb, both = np.array(list(a.values())), np.array(list(b.values())), np.vstack([A, B])
    gap = np.linalg.norm(A.mean(axis=0) - B.mean(axis=0))
    return {
        "single": lambda: cdist(A, B).min(),
        "complete": lambda: cdist(A, B).max(),
        "average": lambda: cdist(A, B).mean(),
        "weighted": lambda: wa @ cdist(A, B) @ wb,
        "ward": lambda: np.sqrt(2 * len(A) * len(B) / len(both)) * gap,
        "centroid": lambda: gap,
        "median": lambda: np.linalg.norm(wa @ A - wb @ B),
        "inter": lambda: cdist(A, B, "sqeuclidean").mean(),
        "intra": lambda: sse(both),
        "density": lambda: sse(both) ** 2 / (len(both) - 1),
        "linear_sum": lambda: ((A.sum(0) - B.sum(0) + (len(A) - len(B)) * origin) ** 2).sum(),
    }[method]()


def assert_greedy(Z, X, method):
    """Check that each merge joins a cheapest pair, at its true height."""
    live = {i: {i: 1.0} for i in range(len(X))}
    costs = {(i, j): height(method, X, live[i], live[j]) for j in live for i in range(j)}
    for new, (i, j, found, size) in enumerate(Z, len(X)):
        assert_allclose([found, costs[i, j]], min(costs.values()), rtol=1e-9, atol=1e-12)
        merged = {row: share / 2 for row, share in (live.pop(i) | live.pop(j)).items()}
        assert size == len(merged)
        costs = {pair: cost for pair, cost in costs.items() if not {i, j} & set(pair)}
        costs |= {(k, new): height(method, X, live[k], merged) for k in live}
        live[new] = merged


def assert_same_tree(Z, expected, rtol=1e-9):
    Z = host(Z)
    assert_array_equal(Z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(Z[:, 2], expected[:, 2], rtol=rtol, atol=1e-15)


def canonical(labels):
    """Number clusters in the order of their first rows."""
    _, first, inverse = np.unique(host(labels), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def naive_finch(X, representative="mean", metric="euclidean"):
    levels, labels, points, centres = [], np.arange(len(X)), X, X
    while True:
        distances = cdist(points, points, metric)
        np.fill_diagonal(distances, np.inf)
        m = len(points)
        links = coo_array((np.ones(m), (np.arange(m), distances.argmin(axis=1))), shape=(m, m))
        count, parent = connected_components(links, directed=False)
        if count == 1:
            return np.array(levels, int).reshape(-1, len(X)).T
        parent = canonical(parent)
        levels.append(labels := parent[labels])
        of_means = representative.endswith("of_means")
        groups = [centres[parent == c] if of_means else X[labels == c] for c in range(count)]
        points = centres = np.array([group.mean(axis=0) for group in groups])
        if representative.startswith("prototype"):
            gaps = np.where(labels == np.arange(count)[:, None], cdist(centres, X, metric), np.inf)
            points = X[np.argmax(gaps <= gaps.min(axis=1, keepdims=True) * (1 + 1e-9), axis=1)]


def naive_window(X, method, least, most, k):
    """Return the groups of rows that the streaming paper's algorithm leaves."""
    window = []

    def merge_down(target):
        while len(window) > target:
            pairs = [(i, j) for j in range(len(window)) for i in range(j)]
            i, j = min(pairs, key=lambda pair: height(method, X, *(window[p] for p in pair)))
            window[i] |= window.pop(j)

    for row in range(len(X)):
        window.append({row: 1.0})
        if len(window) == most:
            merge_down(least)
    merge_down(k)
    return [sorted(group) for group in window]
