"""Every greedy route makes the merges of the definition, and stops on costs that overflow."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import linkage
from gpuclust._backends.cpu.index import CpuIndex
from gpuclust._core.clusters import from_rows, subset
from gpuclust._core.criteria import DIRECTION, MEAN, MIDPOINT, WARD, Criterion
from gpuclust._core.linkages import LINKAGES
from gpuclust._linkage.greedy import batches, features, table
from gpuclust._linkage.greedy.bounds import merge_under_bounds
from gpuclust._linkage.greedy.exhaustive import merge_exhaustively
from gpuclust._linkage.greedy.matrix import COSTS, merge_in_matrix
from gpuclust._linkage.greedy.queue import SEARCHES
from gpuclust._linkage.pairwise.stages import merge_rows
from gpuclust._native.clusters import absorb
from gpuclust._native.pairwise import expanded
from gpuclust._neighbors.search import cost_matrix
from tests.oracles import host
from tests.samples import col, sample

pytest.importorskip("hypothesis")
from hypothesis import given

from tests.strategies import tables

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CRITERIA = {name: method.criterion for name, method in LINKAGES.items() if method.on_means}
CRITERIA |= {"direction": Criterion(placement=DIRECTION), "cityblock": Criterion(power=1.0)}


def by_search(worth_batches, clusters, criterion, target, one_query=np.inf):
    with (
        mock.patch.multiple(features, SMALL=0, _WORTH_BATCHES=worth_batches, _WIDE=np.inf),
        mock.patch.object(features, "is_tied", return_value=False),
        mock.patch.multiple(batches, _FEWEST=8, _WORTH_A_SEARCH=1),
        mock.patch.object(CpuIndex, "seconds_for_one_query", return_value=one_query),
    ):
        return features.merge_greedily(clusters, criterion, target)


ROUTES = {
    "matrix": merge_under_bounds,
    "exhaustive": merge_exhaustively,
    "exhaustive, with no matrix": partial(merge_exhaustively, budget=0),
    "tree": partial(by_search, np.inf),
    "batches": partial(by_search, 0),
    "batches and single queries": partial(by_search, 0, one_query=0),
}


def fresh(X, weight=None):
    return subset(from_rows(X, weight), np.arange(len(X)))


def by_definition(clusters, criterion):
    """Return the pairs and costs from trying every pair before every merge."""
    live, merges = list(range(len(clusters.weight))), []
    while len(live) > 1:
        some = subset(clusters, np.array(live))
        costs = cost_matrix(some, some, criterion) + np.diag(np.full(len(live), np.inf))
        a, b = (live[place] for place in divmod(costs.argmin(), len(live)))
        merges.append((a, b, costs.min()))
        absorb(clusters, a, clusters, b, criterion.placement, np.empty(clusters.mean.shape[1]))
        live.remove(b)
    return np.array(merges).T


def assert_routes_make(expected, X, criterion, weight=None):
    for name, merge in ROUTES.items():
        if name != "matrix" or (criterion.power == 2 and criterion.placement in (MEAN, MIDPOINT)):
            assert_array_equal(merge(fresh(X, weight), criterion, 1), expected, name)


@pytest.mark.parametrize("criterion", CRITERIA.values(), ids=CRITERIA)
@given(X=tables(40, columns=(2, 9, 20)))
def test_routes_equal_the_definition_to_the_bit(criterion, X):
    weight = 1.0 + (np.arange(len(X)) % 7 == 3) * 40
    assert_routes_make(by_definition(fresh(X, weight), criterion), X, criterion, weight)


@pytest.mark.parametrize("name", ["centroid", "median", "density", "ward", "linear_sum"])
@pytest.mark.parametrize("shape", ["noise", "mixture", "grid", "offset", "simplex"])
def test_routes_agree_over_many_batches(name, shape):
    X = np.eye(120) if shape == "simplex" else sample(shape, 700, 12)
    assert_routes_make(merge_exhaustively(fresh(X), CRITERIA[name], 1), X, CRITERIA[name])


@pytest.mark.parametrize("d", [1, 3, 4, 5, 8, 9, 31, 33, 100, 129, 300])
def test_the_table_gives_the_bits_of_the_exact_cost(d):
    X = 0.3 + sample("tails", 50, d) * (sample("noise", 50, d, seed=1) > 1.5)
    clusters, criterion = fresh(X), CRITERIA["density"]
    for slot in range(0, 10, 2):
        absorb(clusters, slot, clusters, 49 - slot, MEAN, np.empty(d))
    held, costs = table.empty_table(50, clusters), np.empty(64)
    for slot in range(50):
        table.put(held, clusters, slot, criterion.cost)
    table.discard(held, clusters, 2, criterion.cost)
    for slot, expected in enumerate(cost_matrix(clusters, clusters, criterion)):
        table.compare_with_all(held, clusters, slot, criterion, table.new_scratch(d), costs)
        assert_array_equal(costs[:49], expected[held.slots[:49]])


@pytest.mark.parametrize("method", ["centroid", "median", "density", "linear_sum"])
def test_backends_make_the_same_batches_of_merges(asarray, large_routes, method):
    X = sample("mixture", 200, 12)
    with mock.patch.object(features, "_WORTH_BATCHES", 0):
        found = linkage(asarray(X), method)
    with mock.patch.object(features, "SMALL", 200):
        assert_array_equal(host(found), linkage(X, method))


@pytest.mark.parametrize("method", ["centroid", "density"])
def test_few_searches_are_left_to_the_host(monkeypatch, method):
    fill = mock.create_autospec(batches.Searcher.fill, side_effect=batches.Searcher.fill)
    monkeypatch.setattr(batches.Searcher, "fill", fill)
    linkage(sample("noise", 4000, 32), method)
    searcher = fill.call_args.args[0]
    assert searcher.queue.counters[SEARCHES] - searcher.queries < 1000
    assert fill.call_count < 800


@pytest.mark.parametrize("bad", [np.inf, np.nan])
@pytest.mark.parametrize("share", [0.3, 1])
def test_a_matrix_of_costs_that_are_not_finite(bad, share):
    distances = np.random.default_rng(0).random(40 * 39 // 2)
    distances[distances <= share] = bad
    matrix = expanded(distances, 40, square=False)
    with pytest.raises(ValueError, match="infinite or NaN"):
        merge_in_matrix(COSTS, Criterion(), from_rows(np.empty((40, 0))), matrix)


@pytest.mark.parametrize("merge", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("far", [[3], slice(None)])
def test_features_whose_costs_overflow(merge, far):
    X = sample("noise", 40, 9).copy()
    X[far] *= 1e200
    with pytest.raises(ValueError, match="infinite or NaN"):
        merge(subset(from_rows(X), np.arange(40)), Criterion(WARD), 1)


def test_rows_whose_distances_overflow(any_route):
    with pytest.raises(ValueError, match="infinite or NaN"):
        merge_rows(col(0, 1e6, 3e6), np.ones(3), Criterion(power=60.0), 60.0, None)
