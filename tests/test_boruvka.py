"""Each source of Borůvka's edges gives Kruskal's tree, ties included."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust._backends import cpu
from gpuclust._core.clusters import from_rows, power_sum
from gpuclust._linkage.boruvka import spanning_tree
from gpuclust._linkage.boruvka_matrix import single_linkage
from gpuclust._linkage.condensed import row_starts
from tests.samples import SHAPES, sample


def kruskal(d2, joined):
    """Return rows of left end, right end and cost."""
    left, right = np.triu_indices(len(d2), 1)
    component, edges = joined.copy(), []
    for edge in np.argsort(d2[left, right], kind="stable").tolist():
        a, b = left[edge], right[edge]
        if component[a] != component[b]:
            component[component == component[b]] = component[a]
            edges.append((a, b, d2[a, b]))
    return np.array(edges)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("d", "power", "n_parts"),
    [(2, 2.0, 0), (3, 2.0, 40), (5, 2.0, 0), (11, 2.0, 0), (7, 1.0, 0), (2, np.inf, 0)],
)
def test_every_search_gives_kruskals_edges(strict, monkeypatch, shape, d, power, n_parts):
    n = 275
    X, ids = sample(shape, n, d), np.arange(n)
    d2 = power_sum(X[:, None] - X, power)
    joined = ids % (n_parts or n)
    monkeypatch.setattr("gpuclust._backends.cpu.edge_search._LARGEST_SHARE", 1)
    trees = [
        spanning_tree(from_rows(X), ids, power, joined),
        spanning_tree(from_rows(strict(X)), strict(ids), power, strict(joined)),
        single_linkage(d2[np.triu_indices(n, 1)], row_starts(n), joined),
    ]
    monkeypatch.setattr(cpu, "edge_search_if_boxes_prune", lambda *_: None)
    trees.append(spanning_tree(from_rows(X), ids, power, joined))
    expected = kruskal(d2, joined)
    for tree in trees:
        assert_array_equal(np.column_stack(tree), expected)


@pytest.mark.parametrize(("shape", "d"), [("mixture", 2), ("far", 3), ("tails", 2), ("grid", 6)])
def test_threads_and_a_deep_tree_change_nothing(monkeypatch, shape, d):
    points, ids = from_rows(sample(shape, 20_000, d)), np.arange(20_000)
    by_leaves = spanning_tree(points, ids, 2.0)
    monkeypatch.setattr(cpu, "edge_search_if_boxes_prune", lambda *_: None)
    assert_array_equal(by_leaves, spanning_tree(points, ids, 2.0))
