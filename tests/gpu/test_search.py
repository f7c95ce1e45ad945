"""The fused search against a brute force, and whole fits on it against the CPU."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import FINCH, linkage, nearest_neighbors
from gpuclust._backends import array_api, backend_of
from gpuclust._core.clusters import Clusters, from_rows, subset
from gpuclust._core.criteria import DENSITY, DISTANCE, INTER, INTRA, WARD, Criterion
from gpuclust._core.search import PointSet
from gpuclust._neighbors.search import cost_matrix
from tests.oracles import brute_neighbors, host
from tests.samples import SHAPES, sample

CRITERIA = [
    *(Criterion(cost) for cost in (DISTANCE, WARD, INTER, INTRA, DENSITY)),
    *(Criterion(power=power) for power in (1.0, 2.5, math.inf)),
]


@pytest.fixture
def ordered(fused, monkeypatch):
    """Put even small inputs in spatial order, and in blocks of several tiles."""
    monkeypatch.setattr("gpuclust._backends.cuda.order.FEWEST_TO_ORDER", 0)
    monkeypatch.setattr("gpuclust._backends.cuda.FEWEST_TO_ORDER", 0)
    monkeypatch.setattr("gpuclust._backends.cuda.index.RUN", 2)
    return fused


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [3, 9])
def test_neighbors_equal_brute_force(ordered, shape, d):
    X = sample(shape, 141, d)
    found = nearest_neighbors(ordered.asarray(X))
    assert_array_equal([host(part) for part in found], brute_neighbors(X))


@pytest.mark.parametrize(("n", "q", "d"), [(1, 5, 7), (4503, 3, 2), (700, 70, 17), (130, 131, 150)])
def test_ragged_queries_against_other_rows(ordered, n, q, d):
    X, Y = np.split(sample("mixture", n + q, d), [q])
    found = nearest_neighbors(ordered.asarray(X), ordered.asarray(Y))
    assert_array_equal([host(part) for part in found], brute_neighbors(X, Y))


def test_more_coarse_boxes_than_are_tested_together(fused, monkeypatch):
    monkeypatch.setattr("gpuclust._backends.cuda.kernels.boxes.FANOUT.value", 2)
    Y = np.sort(sample("noise", 1500, 2), axis=0)
    X = Y[::500] + 0.01
    found = nearest_neighbors(fused.asarray(X), fused.asarray(Y))
    assert_array_equal([host(part) for part in found], brute_neighbors(X, Y))


@pytest.mark.parametrize("method", ["ward", "single"])
@pytest.mark.parametrize(("shape", "d"), [("mixture", 2), ("grid", 8), ("tails", 8), ("far", 8)])
def test_trees_equal_the_cpus_to_the_bit(ordered, method, shape, d):
    X = sample(shape, 90, d)
    assert_array_equal(host(linkage(ordered.asarray(X), method)), linkage(X, method))


def test_ward_and_finch_on_mnist_equal_the_cpus(fused, dataset):
    X = dataset("mnist_test")[0][:72]
    rows = fused.asarray(X)
    assert_array_equal(host(linkage(rows, "ward")), linkage(X, "ward"))
    assert_array_equal(host(FINCH().fit(rows).partitions_), FINCH().fit(X).partitions_)


def awkward_clusters(seed, criterion):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 40), rng.choice([3, 7, 16, 33, 140])
    X = sample(SHAPES[seed // 8 % 8], n, d, seed) * 2.0 ** rng.integers(-40, 40)
    weight = np.exp(rng.choice([3, 20]) * rng.normal(size=n))
    weight = np.ceil(weight) if criterion.cost == DENSITY else weight
    clusters = subset(from_rows(X, weight), np.arange(n))
    return clusters._replace(
        sse=rng.random(n) * X.std() ** 2, residual=X * 2.0**-53 * rng.random(X.shape)
    )


@pytest.mark.parametrize("seed", range(64))
@pytest.mark.parametrize("backend", ["cuda", "portable"])
def test_no_filter_discards_a_winner(request, backend, seed):
    criterion = CRITERIA[seed % 8]
    clusters = awkward_clusters(seed, criterion)
    n = len(clusters.first_row)
    costs = cost_matrix(clusters, clusters, criterion) + np.diag(np.full(n, np.inf))
    module = array_api
    if backend == "cuda":
        clusters = Clusters(*map(request.getfixturevalue("fused").asarray, clusters))
        module = backend_of(clusters.mean)
    side = PointSet(clusters, clusters.first_row, clusters.first_row)
    index = module.build_index(side, criterion)
    for search in index.filters(side, None):
        ids, bounds, lower_bound = map(host, search(side, 4, None))
        for row in range(n):
            listed = ids[row][ids[row] >= 0]
            assert (bounds[row, : len(listed)] <= costs[row, listed]).all()
            assert lower_bound[row] <= np.delete(costs[row], listed).min()
    few = PointSet(clusters, clusters.first_row[:8], clusters.first_row[:8])
    found = index.exact(few, 2, None)
    assert_array_equal(host(found.cost), costs[:8].min(axis=1))
    assert_array_equal(host(found.shortlist.ids)[:, 0], costs[:8].argmin(axis=1))


@pytest.mark.parametrize("d", [5, 100])
def test_a_card_with_no_tensor_cores(machine, fused, d):
    from gpuclust._backends.cuda import launch

    machine.architecture = 75
    launch.card.cache_clear()
    X = sample("mixture", 100, d)
    assert_array_equal(host(nearest_neighbors(fused.asarray(X))[0]), brute_neighbors(X)[0])
    assert machine.launches["search_exactly"] == 0


def test_duplicates_are_found_whatever_the_hash(fused):
    X = sample("copies", 150, 40)
    X[7], X[90] = 0.0, -0.0
    expected = (X[:, None] == X).all(axis=2).argmax(axis=1)
    rows = fused.asarray(X)
    assert_array_equal(host(backend_of(rows).first_occurrences(rows)), expected)
    colliding = np.zeros(len(X))
    assert_array_equal(array_api.sorting.first_occurrences_by_hash(X, colliding), expected)
