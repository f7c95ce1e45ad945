"""Compile every kernel for a GPU that is not there, and launch it on a stand-in for CuPy.

Triton either interprets or compiles in one process, so the tests run this as a script.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from gpuclust._backends import cuda
from gpuclust._backends.contract import Side
from gpuclust._backends.cuda import launch
from gpuclust._model.clusters import of_rows, subset
from gpuclust._model.criteria import NEAREST, WARD, Criterion


def main(architecture):
    report, real_launch = [], launch.launch

    def raw_module(path):
        assert Path(path).read_bytes()[:4] == b"\x7fELF"
        return SimpleNamespace(get_function=lambda name: function)

    def record(build, grid, *arguments):
        card = SimpleNamespace(id=0)
        stand_ins = [
            a if isinstance(a, int) else SimpleNamespace(dtype=a.dtype, device=card)
            for a in arguments
        ]
        real_launch(build, grid, *stand_ins)
        (_, threads, passed), options = function.call_args
        ptx = launch.compiled(build, launch.signature(arguments), architecture).asm["ptx"]
        sizes = [getattr(value, "nbytes", 8) for value in passed]
        report.append(
            {"ptx": ptx, "threads": threads[0], "sizes": sizes, "shared": options["shared_mem"]}
        )
        for array in arguments:
            if not isinstance(array, int):
                array[...] = 0

    function = mock.Mock()
    sys.modules["cupy"] = SimpleNamespace(RawModule=raw_module, ndarray=SimpleNamespace)
    launch.launch, launch.card = record, lambda like: launch.Card(architecture, 100)
    launch._card = launch.card
    for d, criterion in [(128, NEAREST), (200, Criterion(WARD))]:
        rows, ids = np.random.default_rng(0).normal(size=(50, d)), np.arange(50)
        side = Side(subset(of_rows(rows), ids), ids, ids)
        with np.errstate(all="ignore"):
            cuda.scan(side, side, criterion, 8 if d > 128 else 1, None)
    cuda.rescan(side, side, criterion, 1, None)
    cuda.distances(rows, rows, 2.0, 2.0)
    print(json.dumps(report))


if __name__ == "__main__":
    main(int(sys.argv[1]))
