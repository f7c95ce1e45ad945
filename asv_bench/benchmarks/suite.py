"""What asv tracks from commit to commit: our side of the cases."""

from unittest import mock

import gpuclust

from . import gpu_cases
from .cases import GROUPS
from .data import rows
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

        with mock.patch.object(reciprocal_nn, "search", wraps=reciprocal_nn.search) as search:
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


def timeraw_import():
    return "import gpuclust"
