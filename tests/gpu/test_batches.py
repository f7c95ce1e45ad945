"""The linkages that merge one pair at a time make their searches on the GPU."""

from unittest import mock

import pytest
from numpy.testing import assert_array_equal

from gpuclust import AgglomerativeClustering, StreamingHAC, linkage
from gpuclust._backends import routing, self_test
from gpuclust._core.linkages import LINKAGES
from gpuclust._core.metrics import Metric
from gpuclust._linkage.agglomerate import linkage_job
from gpuclust._linkage.greedy import batches, features, prefetched, tree
from gpuclust._streaming import windowed_hac
from tests.oracles import host
from tests.samples import sample

pytestmark = pytest.mark.filterwarnings("error:The GPU failed")

X = sample("mixture", 40, 9)


@pytest.fixture
def searched(monkeypatch):
    """Send few rows through batches; return a function that lists where each search ran."""
    monkeypatch.setattr(features, "SMALL", 8)
    monkeypatch.setattr(features, "_WORTH_BATCHES", 0)
    search = mock.Mock(wraps=batches.search_index)
    monkeypatch.setattr(batches, "search_index", search)
    return lambda: [(str(call.args[1].ids.device), call.args[2]) for call in search.call_args_list]


@pytest.mark.parametrize("method", ["centroid", "median", "density", "linear_sum"])
@pytest.mark.parametrize("backend", ["fused", "portable"])
def test_batches_equal_the_cpus(request, cupy, monkeypatch, method, backend):
    expected = linkage(X, method)
    searched = request.getfixturevalue("searched")
    if backend == "fused":
        request.getfixturevalue("fused")
    else:
        monkeypatch.setattr(self_test, "backend_for_gpu", lambda device: self_test.array_api)
    with cupy.cuda.Device(cupy.cuda.runtime.getDeviceCount() - 1):
        rows = cupy.asarray(X)
    assert_array_equal(host(linkage(rows, method)), expected)
    assert {device for device, _ in searched()} == {str(rows.device)}


def test_what_was_not_forecast_is_searched_there_too(request, fused, monkeypatch):
    rows = sample("noise", 34, 12)
    expected = linkage(rows, "centroid")
    searched = request.getfixturevalue("searched")
    monkeypatch.setattr(tree, "_SECONDS_A_VALUE", 1.0)
    monkeypatch.setattr(prefetched, "_HEAVY", 8)
    model = AgglomerativeClustering(linkage="centroid", device="cuda").fit(rows)
    assert model.device_ == "cuda:0"
    assert_array_equal(model.linkage_matrix_, expected)
    assert max(places for _, places in searched()) > prefetched.SHORT_LIST


def test_a_large_window_searches_there(request, fused, monkeypatch):
    model = StreamingHAC(3, linkage="density", min_window=18, max_window=36)
    expected = model.fit(X).subcluster_centers_
    searched = request.getfixturevalue("searched")
    monkeypatch.setattr(windowed_hac, "SMALL", 32)
    assert_array_equal(model.set_params(device="cuda").fit(X).subcluster_centers_, expected)
    assert {device for device, _ in searched()} == {str(fused.cuda.Device(0))}


@pytest.mark.parametrize("method", ["centroid", "median", "density"])
def test_a_job_gains_only_if_it_outlasts_its_trips(monkeypatch, method):
    monkeypatch.setattr(routing.numba.config, "NUMBA_NUM_THREADS", 4)

    def job(n, d):
        return linkage_job(n, d, LINKAGES[method], Metric("euclidean"))

    assert job(1_000_000, 2).needs_host
    assert job(1000, 128).needs_host
    assert job(2000, 32)._replace(queries=10**8).gain < 0  # a stream through a window
    assert job(1_000_000, 128).gain > 15
