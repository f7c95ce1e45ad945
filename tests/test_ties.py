"""Work grows with the square at worst where costs tie. It is counted, never timed."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

from gpuclust import FINCH, linkage
from gpuclust._core.clusters import from_rows, subset
from gpuclust._core.linkages import LINKAGES
from gpuclust._core.metrics import Metric
from gpuclust._finch import refinement, siblings
from gpuclust._linkage import agglomerate, reciprocal_nn
from gpuclust._linkage.greedy import exhaustive, features, queue
from tests.oracles import assert_greedy, host
from tests.samples import sample

ON_MEANS = [name for name, method in LINKAGES.items() if method.on_means]


def one_hot(n, columns, levels):
    codes = np.random.default_rng(0).integers(levels, size=(n, columns))
    return np.eye(levels)[codes].reshape(n, -1)


def hub(n, d):
    """Return the origin, and rows on the sphere around it that are nearer to it than to others."""
    rows = sample("noise", n, d)
    rows /= np.linalg.norm(rows, axis=1)[:, None]
    rows[0] = 0
    return rows


TIED = {
    "simplex": np.eye,
    "star": lambda n: np.eye(n)[:, :-1],
    "nearly tied": lambda n: np.diag(1 + 1e-3 * np.log1p(np.arange(n))),
    "identical": lambda n: np.ones((n, 3)),
    "zeros": lambda n: np.zeros((n, 9)),
    "grid": lambda n: np.indices((n // 16, 4, 4)).reshape(3, -1).T.astype(float),
    "chain": lambda n: 1.05 ** np.arange(n)[:, None] * np.ones(9),
    "one-hot": lambda n: one_hot(n, 2, n // 4),
}
N = 320
#: Searches for each row, each of which compares it with all the others at most. Cubic growth on
#: these inputs takes from N / 8 to N / 2.
MOST_SEARCHES = 30


@pytest.fixture
def searches(monkeypatch):
    """Return a function that counts the searches for one cluster so far, on every route."""
    restart = mock.Mock(wraps=queue.restart)
    monkeypatch.setattr(queue, "restart", restart)
    search = mock.Mock(wraps=reciprocal_nn.search_index)
    monkeypatch.setattr(reciprocal_nn, "search_index", search)

    def count():
        greedy = sum(call.args[0].counters[queue.SEARCHES] for call in restart.call_args_list)
        return greedy + sum(len(call.args[1].ids) for call in search.call_args_list)

    return count


@pytest.mark.parametrize("shape", TIED)
@pytest.mark.parametrize("method", ON_MEANS)
def test_searches_are_few_even_if_the_ties_go_unnoticed(
    any_route, searches, monkeypatch, method, shape
):
    for module in (agglomerate, features):
        monkeypatch.setattr(module, "is_tied", lambda *_: False)
    linkage(TIED[shape](N), method)
    assert searches() <= MOST_SEARCHES * N


@pytest.mark.parametrize("shape", ["simplex", "star", "one-hot"])
@pytest.mark.parametrize("method", ON_MEANS)
def test_tied_rows_skip_the_filters(searches, monkeypatch, method, shape):
    for name in ("merge_under_bounds", "_merge_by_search"):
        monkeypatch.delattr(features, name)
    linkage(TIED[shape](600), method)
    assert 0 < searches() <= 4 * 600


@pytest.mark.parametrize("shape", ["noise", "mixture", "copies", "tails", "far", "line"])
def test_ordinary_rows_are_not_taken_for_tied(shape):
    clusters = from_rows(sample(shape, 2000, 9))
    assert not exhaustive.is_tied(clusters, clusters.first_row, LINKAGES["ward"].criterion)


@pytest.mark.parametrize("shape", ["simplex", "star", "identical"])
@pytest.mark.parametrize("method", ["ward", "centroid", "median", "intra", "density"])
def test_searches_are_few_among_given_distances(searches, method, shape):
    linkage(pdist(TIED[shape](N)), method)
    assert searches() <= MOST_SEARCHES * N


@pytest.mark.parametrize("method", ["ward", "centroid", "median", "inter", "intra", "density"])
def test_given_distances_that_tie_still_merge_a_cheapest_pair(method):
    X = np.vstack([np.eye(70), np.eye(70)[:6] * 2])
    assert_greedy(linkage(pdist(X), method), X, method)


def test_backends_leave_the_rounds_together(asarray, large_routes):
    X = np.vstack([np.eye(40), 5 + sample("noise", 80, 40)])
    assert_array_equal(host(linkage(asarray(X), "ward")), linkage(X, "ward"))


def test_rounds_stop_once_they_orphan_too_many():
    pace = reciprocal_nn.StallDetector(4096)
    assert sum(pace.keeps_up(10, 10_000, 9_000) for _ in range(1000)) < 10
    pace = reciprocal_nn.StallDetector(4096)
    assert all(pace.keeps_up(10, 10_000, 100) for _ in range(1000))


@pytest.mark.parametrize("shape", ["simplex", "star", "identical", "grid", "chain"])
def test_refining_under_scipys_metrics_reads_few_rows(monkeypatch, shape):
    searchsorted = mock.Mock(wraps=np.searchsorted)  # once for each row that is read or written
    monkeypatch.setattr(refinement.np, "searchsorted", searchsorted)
    clusters = subset(from_rows(TIED[shape](N)), np.arange(N))
    refinement._by_scipy(clusters, 2, Metric("canberra"))
    assert N < searchsorted.call_count <= 6 * N


@pytest.mark.parametrize("shape", ["noise", "grid", "copies"])
def test_refining_merges_the_first_of_the_closest_pairs(shape):
    X = sample(shape, 150, 3)
    merges = refinement._by_scipy(subset(from_rows(X), np.arange(150)), 5, Metric("canberra"))
    mean, weight, live = X.copy(), np.ones(150), list(range(150))
    for a, b in zip(merges.left, merges.right, strict=True):
        gaps = cdist(mean[live], mean[live], "canberra") + np.diag(np.full(len(live), np.inf))
        assert [live[place] for place in divmod(gaps.argmin(), len(live))] == [a, b]
        mean[a] += (mean[b] - mean[a]) * (weight[b] / (weight[a] + weight[b]))
        weight[a] += weight[b]
        live.remove(b)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "canberra"])
@pytest.mark.parametrize("shape", ["noise", "grid", "offset"])
def test_the_widest_siblings(asarray, large_routes, metric, shape):
    X = sample(shape, 300, 5)
    link = np.random.default_rng(0).choice(12, 300, p=[0.5, 0.2, *[0.03] * 10])
    for rows in (link >= 0, link == 0, link >= 2):
        found = siblings.widest_among_siblings(
            from_rows(asarray(X[rows])), asarray(link[rows]), Metric.named(metric)
        )
        expected = max(pdist(X[link == own], metric).max() for own in set(link[rows]))
        assert_allclose(found, expected, rtol=1e-14)


def test_an_early_exit_measures_few_pairs_around_a_hub(monkeypatch):
    measure = mock.Mock(wraps=siblings.paired_distances)
    monkeypatch.setattr(siblings, "paired_distances", measure)
    X = hub(500, 200)
    FINCH(early_exit=True).fit(X)
    assert measure.call_count == 0
    assert FINCH(early_exit=True).fit(np.vstack([X, X + 9, X - 9])).partitions_.max() == 2
    assert 0 < sum(len(call.args[1]) for call in measure.call_args_list) < 50
