"""The CUDA backend: on a GPU if there is one, and otherwise in Triton's interpreter."""

import json
import os
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import FINCH, _backends, linkage, nearest_neighbors
from gpuclust._backends import guard, portable
from gpuclust._backends.contract import Side
from gpuclust._backends.devices import cuda_problem
from gpuclust._model.clusters import Clusters, of_rows, subset
from gpuclust._model.criteria import DISTANCE, INTER, INTRA, WARD, Criterion
from gpuclust._search.partners import cost_matrix
from tests.oracles import assert_same_tree, brute_neighbors, host
from tests.samples import SHAPES, sample

pytest.importorskip("triton")
from gpuclust._backends import cuda
from gpuclust._backends.cuda import launch

pytestmark = pytest.mark.gpu


@pytest.fixture
def on_gpu(monkeypatch):
    """Return a function that calls another on arrays that the CUDA backend serves."""

    def run(function, *arrays):
        if not cuda_problem():
            import cupy

            assert guard.fused_problem(cupy.cuda.Device().id) is None
            return function(*map(cupy.asarray, arrays))
        from tests.interpreter import interpret

        with monkeypatch.context() as patch:
            patch.setattr(_backends, "cpu", cuda, raising=False)
            patch.setattr(launch, "launch", interpret)
            patch.setattr(launch, "card", lambda like: launch.Card(86, 4))
            return function(*arrays)

    return run


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [3, 9])
def test_neighbors_equal_brute_force(on_gpu, shape, d):
    X = sample(shape, 261, d)
    assert_array_equal([host(part) for part in on_gpu(nearest_neighbors, X)], brute_neighbors(X))


@pytest.mark.parametrize(
    ("n", "q", "d"), [(1, 5, 7), (5003, 3, 2), (2100, 70, 17), (600, 131, 150)]
)
def test_ragged_queries_against_other_rows(on_gpu, n, q, d):
    X, Y = np.split(sample("mixture", n + q, d), [q])
    assert_array_equal(
        [host(part) for part in on_gpu(nearest_neighbors, X, Y)], brute_neighbors(X, Y)
    )


def test_more_blocks_than_a_chunk(on_gpu):
    X, Y = np.split(sample("noise", 9300, 2), [520])
    assert_array_equal(
        [host(part) for part in on_gpu(nearest_neighbors, X, Y)], brute_neighbors(X, Y)
    )


@pytest.mark.parametrize("method", ["ward", "single"])
@pytest.mark.parametrize(("shape", "d"), [("mixture", 2), *((shape, 8) for shape in SHAPES[:7])])
def test_trees_equal_the_cpus_to_the_bit(on_gpu, large_routes, method, shape, d):
    X = sample(shape, 141, d)
    assert_array_equal(host(on_gpu(lambda rows: linkage(rows, method), X)), linkage(X, method))


@pytest.mark.parametrize("method", ["complete", "average"])
def test_matrix_linkages_equal_the_cpus(on_gpu, large_routes, method):
    X = sample("mixture", 141, 5)
    assert_same_tree(on_gpu(lambda rows: linkage(rows, method), X), linkage(X, method))


@pytest.mark.parametrize("shape", ["mixture", "grid", "copies", "offset"])
def test_finch_equals_the_cpus(on_gpu, shape):
    X = sample(shape, 333, 10)
    assert_array_equal(host(on_gpu(FINCH().fit, X).partitions_), FINCH().fit(X).partitions_)


@pytest.mark.parametrize("seed", range(64))
def test_the_float16_bound_never_discards_the_winner(on_gpu, seed):
    rng = np.random.default_rng(seed)
    n, cost = rng.integers(2, 120), [DISTANCE, WARD, INTER, INTRA][seed // 8 % 4]
    X = sample(SHAPES[seed % 8], n, rng.choice([7, 16, 33, 140]), seed) * 2.0 ** rng.integers(
        -99, 99
    )
    clusters = subset(of_rows(X, np.exp(3 * rng.normal(size=n))), np.arange(n))
    clusters = clusters._replace(
        sse=rng.random(n) * X.std() ** 2, residual=X * 2.0**-53 * rng.random(X.shape)
    )

    def shortlist(*arrays):
        side = Side(Clusters(*arrays), arrays[-1], arrays[-1])
        return cuda.scan(side, side, Criterion(cost), 4, None)[0].shortlist

    ids, bounds, floor = map(host, on_gpu(shortlist, *clusters))
    costs = cost_matrix(clusters, clusters, Criterion(cost)) + np.diag(np.full(n, np.inf))
    for row in range(n):
        listed = ids[row][ids[row] >= 0]
        assert (bounds[row, : len(listed)] <= costs[row, listed]).all()
        assert floor[row] <= np.delete(costs[row], listed).min()


def test_the_guard_accepts_working_kernels_and_names_faults(on_gpu, monkeypatch):
    def trial(like):
        return guard.trial(sys.modules[type(like).__module__.split(".")[0]].asarray)

    assert on_gpu(trial, np.empty(0)) is None
    monkeypatch.setattr(cuda, "distances", lambda *arguments: 0.0)
    assert "disagree" in on_gpu(trial, np.empty(0))
    monkeypatch.setattr(cuda, "scan", lambda *arguments: 1 / 0)
    assert "ZeroDivisionError" in on_gpu(trial, np.empty(0))


@pytest.mark.parametrize(("problem", "count"), [("the kernels failed", 1), (guard.NO_TRITON, 0)])
def test_the_guard_falls_back_with_one_warning_at_most(monkeypatch, problem, count):
    monkeypatch.setattr(guard, "fused_problem", lambda device: problem)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert guard.backend_for_gpu(100 + count) is guard.backend_for_gpu(100 + count) is portable
    assert len(caught) == count


@pytest.mark.parametrize(
    ("architecture", "instruction"), [(80, "mma.sync"), (86, "mma.sync"), (90, "wgmma")]
)
def test_kernels_compile_ahead_of_time(architecture, instruction):
    command = [sys.executable, "-m", "tests.compile_kernels", str(architecture)]
    report = json.loads(
        subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"})
    )
    assert len(report) == 4
    for place, entry in enumerate(report):
        header = entry["ptx"].split(".entry")[1].split("{")[0]
        assert [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", header)] == entry[
            "sizes"
        ]
        assert re.search(rf"\.reqntid {entry['threads']}\b", header)
        assert entry["shared"] <= {80: 163, 86: 99, 90: 227}[architecture] * 1024
        if place < 2:
            assert instruction in entry["ptx"]
        else:
            assert "fma.rn.f64" not in entry["ptx"]
            assert "mul.rn.f64" in entry["ptx"]  # The assembler may fuse only the plain form.
