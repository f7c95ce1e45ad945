"""What the GPU path costs, in counts that repeat with no GPU. Tests cap them; asv tracks them.

Each function needs the stand-in for a GPU to be plugged in. As a script, this prints one of them,
or NaN if it cannot be had here.
"""

import contextlib
import json
import math
import subprocess
import sys
from unittest import mock

import numpy as np

import gpuclust
from asv_bench.benchmarks import data
from gpuclust._backends import backend_of, self_test
from gpuclust._birch.batch_summary import BatchSummary, block_rows
from gpuclust._birch.cf_tree import Limits
from gpuclust._core.clusters import empty_clusters, from_rows
from gpuclust._linkage import reciprocal_nn
from tests import cupy_on_cpu
from tests.cupy_on_cpu import machine
from tests.samples import sample


def _on_gpu(array):
    import cupy

    backend_of(cupy.empty(1))  # The first-use check is not to be counted.
    return cupy.asarray(array)


def _always_ordered():
    return mock.patch("gpuclust._backends.cuda.order.FEWEST_TO_ORDER", 0)


def launches_in_a_ward_round(n=600):
    """Return the mean over the rounds after the first, with those that sort the index again."""
    rows, totals, keeps_up = (
        _on_gpu(sample("mixture", n, 32)),
        [],
        reciprocal_nn.StallDetector.keeps_up,
    )

    def counted(*arguments):
        totals.append(machine.launches.total())
        return keeps_up(*arguments)

    with (
        mock.patch.object(reciprocal_nn.StallDetector, "keeps_up", counted),
        mock.patch.object(reciprocal_nn, "FEW", n // 3),
        _always_ordered(),
    ):
        gpuclust.linkage(rows, "ward")
    return float(np.diff(totals).mean())


def launches_for_a_birch_block(n=1024):
    """Count a block that meets a summary, and founds some new subclusters.

    Only the levels of merging within groups grow with the rows, at two launches each. They are
    counted as for a block of the real size whose rows all join one subcluster.
    """
    first, second = np.split(_on_gpu(sample("mixture", 2 * n, 32)), 2)
    summary = BatchSummary(Limits(5.5, 0.0, 50, 5000, 1000, True), empty_clusters(0, 32), n)
    summary.insert(from_rows(first))
    count = summary.count
    machine.start_counting()
    summary.insert(from_rows(second))
    assert summary.count > count
    levels = machine.launches["merge_pairs"] - 2  # The near and the far groups join in one each.
    return machine.launches.total() + 2 * ((block_rows(32) - 1).bit_length() - levels)


def kernels_in_the_first_use_check():
    import cupy

    machine.start_counting()
    assert self_test.trial(cupy.asarray) is None
    return len(machine.kernels)


def launches_to_find_a_duplicate():
    rows = _on_gpu(sample("noise", 64, 768)[[0, *range(64)]])
    machine.start_counting()
    backend_of(rows).first_occurrences(rows)
    return machine.launches.total()


def share_left_to_float64(X):
    """Return the share of the distinct rows whose first neighbour no filter settles."""
    rows = _on_gpu(np.unique(X, axis=0))
    index = backend_of(rows).build_index
    with (
        mock.patch.object(index, "exact", autospec=True, side_effect=index.exact) as exact,
        _always_ordered(),
    ):
        gpuclust.nearest_neighbors(rows)
    return sum(len(call.args[1].ids) for call in exact.call_args_list) / len(rows)


def percent_of_tight_left_to_float64(n=700):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 16)) + 1000 * rng.normal(size=(50, 16))[rng.integers(50, size=n)]
    return 100 * share_left_to_float64(X)


def percent_of_kdd_left_to_float64(n=800):
    """Take a run of the sorted rows, which are as close together as they are in the whole set."""
    with np.load(data.path_of("kddcup99_10pct")) as stored:
        X = np.unique(stored["X"][::4], axis=0).astype(float)
    runs = [X[start : start + n // 4] for start in np.arange(1, 8, 2) * len(X) // 8]
    return 100 * share_left_to_float64(np.concatenate(runs))


def instructions_in_wards_tile():
    command = [sys.executable, "-m", "tests.gpu.compile_kernels", "90", "--first"]
    return json.loads(subprocess.check_output(command))["tile_instructions"]


if __name__ == "__main__":
    count = math.nan
    if cupy_on_cpu.install():
        with cupy_on_cpu.plugged_in(), contextlib.suppress(NotImplementedError):
            count = globals()[sys.argv[1]]()
    print(count)
