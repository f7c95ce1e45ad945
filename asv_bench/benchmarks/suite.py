"""What asv tracks from commit to commit: our side of the cases."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import gpuclust

from . import gpu_cases
from .cases import GROUPS
from .data import SCALE, rows
from .timed import ready

_TRACKED = GROUPS["batch"] | GROUPS["approximate"] | GROUPS["streams"]


class Time:
    params, param_names = [list(_TRACKED)], ["case"]
    number, repeat, rounds, warmup_time = 1, (2, 5, 10.0), 1, 0

    def setup(self, name):
        case = _TRACKED[name]
        X = rows(case.data)
        ready(case.ours, X[:3000])()
        self.run = ready(case.ours, X)

    def time_job(self, name):
        self.run()


class Ward:
    params, param_names = [["mixture 100000x2", "mixture 20000x32"]], ["data"]

    def setup(self, data):
        self.X = rows(data)

    def peakmem_linkage(self, data):
        gpuclust.linkage(self.X, "ward")

    def track_rounds(self, data):
        from gpuclust._linkage import reciprocal_nn

        with mock.patch.object(
            reciprocal_nn, "search_index", wraps=reciprocal_nn.search_index
        ) as search:
            gpuclust.linkage(self.X, "ward")
        return search.call_count

    track_rounds.unit = "rounds"


class Gpu:
    params, param_names = [list(gpu_cases.CASES)], ["case"]
    number, repeat, rounds, warmup_time = 1, (1, 3, 10.0), 1, 0

    def setup(self, name):
        from gpuclust._backends.devices import cuda_problem

        if cuda_problem():
            raise NotImplementedError(cuda_problem())
        import cupy

        case, self.device = gpu_cases.CASES[name], cupy.cuda.Device()
        X = cupy.asarray(rows(case.data))
        ready(case.ours, X[:30_000])()
        self.run = ready(case.ours, X)

    def time_job(self, name):
        self.run()
        self.device.synchronize()


class GpuCounts:
    """Launches, compiles and float64 work, from ``tests/gpu/counts.py``. They need no GPU."""

    params = [
        [
            "launches_in_a_ward_round",
            "launches_for_a_birch_block",
            "kernels_in_the_first_use_check",
            "percent_of_tight_left_to_float64",
            "percent_of_kdd_left_to_float64",
            "instructions_in_wards_tile",
        ]
    ]
    param_names, timeout = ["count"], 300

    def track_count(self, name):
        # CuPy can be emulated only in a process that has not yet imported it.
        command = [sys.executable, "-m", "tests.gpu.counts", name]
        output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
        return float(output)

    track_count.unit = "count"


class FirstCall:
    """A new process with an empty cache, imports included."""

    calls = {
        **{
            f"{method} 2000x16": f"gpuclust.linkage(X[:2000], {method!r})"
            for method in ("ward", "single", "average", "centroid", "linear_sum")
        },
        "nearest_neighbors 2000x16": "gpuclust.nearest_neighbors(X[:2000])",
        "FINCH 2000x16": "gpuclust.FINCH().fit(X[:2000])",
        "demo": "from gpuclust._cli.main import main; main(['demo'])",
        **{
            f"{method} 10000x16": f"gpuclust.linkage(X, {method!r})"
            for method in ("ward", "single", "average", "centroid")
        },
        "FINCH 10000x16": "gpuclust.FINCH().fit(X)",
        "Birch 10000x16": "gpuclust.Birch().fit(X)",
        "StreamingHAC 10000x16": "gpuclust.StreamingHAC().fit(X)",
    }
    params, param_names = [list(calls)], ["call"]
    number, repeat, rounds, warmup_time = 1, 1, 1, 0

    def setup(self, name):
        if SCALE < 1 and name != "ward 2000x16":
            raise NotImplementedError("Compiling does not shrink with the input.")

    def time_job(self, name):
        setup = "import gpuclust, numpy; X = numpy.random.default_rng(0).normal(size=(10000, 16))"
        command = [sys.executable, "-c", f"{setup}; {self.calls[name]}"]
        with tempfile.TemporaryDirectory() as cache:
            variables = {"NUMBA_CACHE_DIR": cache, "GPUCLUST_ALWAYS_COMPILE": ""}
            subprocess.check_output(command, env=os.environ | variables)


def timeraw_import():
    return "import gpuclust"
