"""Complete, average and weighted linkage of rows: right, and one answer on every route."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.neighbors import kneighbors_graph
from threadpoolctl import threadpool_limits

from gpuclust import AgglomerativeClustering, linkage
from gpuclust._backends import backend_of, memory
from gpuclust._core.clusters import from_rows
from gpuclust._core.criteria import NEAREST
from gpuclust._core.members import Balls, Members, Reduction
from gpuclust._linkage import reciprocal_nn
from gpuclust._linkage.pairwise import reciprocal, stages
from gpuclust._native.pairwise import halving_matrix, padded
from gpuclust._neighbors.search import cost_matrix
from tests.oracles import assert_same_tree, host
from tests.samples import SHAPES, sample

METHODS = ["complete", "average", "weighted"]
REDUCTIONS = [
    Reduction(power, degree, complete)
    for power, degree in ((2.0, 2.0), (2.0, 1.0), (1.0, 1.0), (math.inf, 1.0), (1.5, 1.5))
    for complete in (False, True)
]


def least_budget(X):
    return 8 * 16 * padded(len(X))


def random_members(sizes):
    rng = np.random.default_rng(0)
    shares = np.concatenate([rng.dirichlet(np.ones(size)) if size > 1 else [1] for size in sizes])
    return Members(rng.permutation(sizes.sum()), shares, np.cumsum(sizes) - sizes, sizes)


def naive_costs(X, members, reduction):
    power, degree, complete = reduction
    rows = X[members.rows]
    distances = cdist(rows, rows, "minkowski", p=power) ** (2 if (power, degree) == (2, 1) else 1)
    reduce = np.maximum.reduceat if complete else np.add.reduceat
    if not complete:
        distances *= np.outer(members.shares, members.shares)
    return reduce(reduce(distances, members.start), members.start, axis=1)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_costs_are_right_and_equal_on_every_backend(asarray, reduction):
    members = random_members(np.array([3, 1, 1, 270, 8, 1, 17, 2, 1]))
    X = sample("noise", len(members.rows), 5)
    ids = np.arange(len(members.size))
    found, on_cpu = np.empty((2, len(ids), len(ids)))
    for rows, out in ((asarray(X), found), (X, on_cpu)):
        backend_of(rows).cluster_costs(rows, members, ids, ids, reduction, out, ids)
    assert_allclose(on_cpu, naive_costs(X, members, reduction), rtol=1e-12)
    assert_array_equal(found, on_cpu)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("scale", [1e-40, 1, 1e40])
def test_the_filter_gives_true_bounds(shape, reduction, scale):
    members = random_members(np.append(np.arange(70) % 4 + 1, 300))
    X = sample(shape, len(members.rows), 7) * scale
    ids = np.arange(len(members.size))
    balls = Balls(X[: len(ids)], np.full(len(ids), np.inf))
    lists = backend_of(X).cheapest_clusters(X, members, ids, ids, reduction, 16, balls)
    costs = naive_costs(X, members, reduction) * (1 + 1e-12)
    np.fill_diagonal(costs, np.inf)
    listed = np.take_along_axis(costs, lists.ids, axis=1)
    assert (lists.bounds <= listed).all()
    if shape == "noise":
        assert_allclose(lists.bounds, np.sort(costs)[:, :16], rtol=1e-3)
    np.put_along_axis(costs, lists.ids, np.inf, axis=1)
    assert (lists.lower_bound <= costs.min(axis=1)).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", ["mixture", "offset", "tails", "far"])
@pytest.mark.parametrize("d", [1, 2, 4, 12])
def test_rounds_equal_scipy(large_routes, method, shape, d):
    X = sample(shape, 700, d)
    Z = linkage(X, method)
    if d == 1 and shape in ("offset", "far"):  # These are so coarse that some costs tie.
        assert_array_equal(Z, linkage(X, method, memory_budget=least_budget(X)))
    else:
        assert_same_tree(Z, hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [2, 9])
@pytest.mark.parametrize(
    ("metric", "p"), [("sqeuclidean", 2), ("cityblock", 1), ("minkowski", 0.5), ("minkowski", 3)]
)
def test_rounds_take_weights_and_metrics(large_routes, method, d, metric, p):
    X = sample("mixture", 400, d)
    weight = 10 ** np.random.default_rng(0).uniform(-9, 9, len(X))
    distances = pdist(X, metric, **({"p": p} if metric == "minkowski" else {}))
    assert_same_tree(
        linkage(X, method, metric, p=p, sample_weight=weight),
        linkage(distances, method, sample_weight=weight),
    )


TIED = {
    "bits": np.random.default_rng(0).integers(0, 2, (400, 11)).astype(float),
    "plane": np.random.default_rng(0).integers(0, 25, (400, 2)) / 10,
    "simplex": np.eye(90),
    "chain": sample("line", 200, 8),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", TIED)
def test_ties_break_alike_on_every_route(strict, any_route, monkeypatch, method, name):
    X = TIED[name]
    Z = linkage(X, method)
    distinct = np.unique(X, axis=0)
    for budget in (least_budget(distinct), 3 * least_budget(distinct)):
        assert_array_equal(linkage(X, method, memory_budget=budget), Z)
    assert_array_equal(host(linkage(strict(X), method)), Z)
    monkeypatch.setattr(reciprocal, "_PLACES", 16)
    monkeypatch.setattr(reciprocal, "_FEW_COLUMNS_ROWS", 2)
    monkeypatch.setattr(reciprocal, "_MEANS_TO_LIST", (2,))
    assert_array_equal(linkage(X, method), Z)


@pytest.mark.parametrize("name", TIED)
def test_complete_linkage_breaks_ties_as_greedy_merging_does(request, name):
    greedy = linkage(TIED[name], "complete")
    request.getfixturevalue("large_routes")
    assert_array_equal(linkage(TIED[name], "complete"), greedy)


@pytest.mark.parametrize("method", METHODS)
def test_free_memory_and_threads_change_nothing(monkeypatch, method):
    X = np.random.default_rng(0).integers(0, 2, (5000, 14))
    Z = linkage(X, method)
    with threadpool_limits(1):
        assert_array_equal(linkage(X, method), Z)
    monkeypatch.setattr(memory, "_TRIVIAL", 1 << 20)
    monkeypatch.setattr(memory, "free_bytes", lambda like=None: 20e6)
    assert_array_equal(linkage(X, method), Z)


def test_the_budget_caps_the_matrix():
    X = sample("tails", 4000, 8)
    linkage(X, "average", memory_budget=4e6)  # Compiling allocates too.
    tracemalloc.start()
    try:
        linkage(X, "average", memory_budget=4e6)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4e6 + 2500 * len(X)
    with pytest.raises(MemoryError, match="needs 512,000 bytes"):
        linkage(X, "average", memory_budget=1e5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [2, 9])
@pytest.mark.filterwarnings("ignore:.*components")
def test_rounds_carry_on_from_connected_components(large_routes, method, d):
    X = sample("mixture", 400, d)
    options = {"linkage": method, "connectivity": kneighbors_graph(X, 1)}
    on_rows = AgglomerativeClustering(**options).fit(X).linkage_matrix_
    on_distances = AgglomerativeClustering(metric="precomputed", **options).fit(cdist(X, X))
    assert_same_tree(on_rows, on_distances.linkage_matrix_)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", ["mixture", "grid"])
def test_the_matrix_stays_proportional_to_the_input(monkeypatch, method, shape):
    sizes = []
    merge_whole = stages._merge_whole
    monkeypatch.setattr(
        stages, "_merge_whole", lambda *args: sizes.append(len(args[0])) or merge_whole(*args)
    )
    linkage(sample(shape, 8000, 8), method)
    assert sizes[0] <= 2048


def test_the_small_matrix_counts_residuals():
    X = sample("offset", 40, 5)
    centres = from_rows(X)._replace(residual=1e-7 * sample("noise", 40, 5, seed=1))
    found = halving_matrix(centres, 2.0)[:, :40]
    assert_array_equal(np.triu(found), np.triu(cost_matrix(centres, centres, NEAREST)))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "minkowski"])
@pytest.mark.parametrize("d", [1, 3, 7, 40])
def test_single_linkage_sums_alike_at_every_size(monkeypatch, metric, d):
    X = sample("grid", 150, d) / 10
    in_matrix = linkage(X, "single", metric, p=1.5)
    monkeypatch.setattr(reciprocal_nn, "FEW", 4)
    assert_array_equal(linkage(X, "single", metric, p=1.5), in_matrix)
