"""Trust the fused kernels on a GPU only once they have agreed with the portable backend there."""

import importlib.util
import warnings
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np

from gpuclust._backends import portable
from gpuclust._backends.contract import Side
from gpuclust._backends.transfer import to_host
from gpuclust._model.arrays import namespace
from gpuclust._model.clusters import of_rows
from gpuclust._model.criteria import NEAREST, WARD, Criterion
from gpuclust._typing import Array, HostArray

NO_TRITON = "Triton is not installed"


@cache
def backend_for_gpu(device: int) -> ModuleType:
    """Return the CUDA backend if it works on a GPU; or else the portable one, with one warning."""
    problem = fused_problem(device)
    if problem is None:
        return importlib.import_module("gpuclust._backends.cuda")
    if problem != NO_TRITON:
        warnings.warn(
            f"Using the slower portable backend on GPU {device}: {problem}.", stacklevel=2
        )
    return portable


@cache
def fused_problem(device: int) -> str | None:
    """Return why the fused kernels cannot be used on a GPU, or None if they can."""
    import cupy

    if importlib.util.find_spec("triton") is None:
        return NO_TRITON
    with cupy.cuda.Device(device):
        return trial(cupy.asarray)


def trial(asarray: Callable[[HostArray], Array]) -> str | None:
    """Run each kernel on a small, ragged input; return what went wrong, if anything did."""
    rng = np.random.default_rng(0)
    rows, weight = asarray(rng.normal(size=(300, 19))), asarray(rng.integers(1, 4, 300) + 0.0)
    xp, clusters = namespace(rows), of_rows(rows, weight)
    side, checks = Side(clusters, clusters.rank, clusters.rank), []
    try:
        cuda = importlib.import_module("gpuclust._backends.cuda")
        for criterion in (NEAREST, Criterion(WARD)):
            truth = portable.rescan(side, side, criterion, 4, None)
            found, unsettled = cuda.scan(side, side, criterion, 4, None)
            exact = cuda.rescan(side, side, criterion, 1, None)
            ratio = found.shortlist.bounds / truth.shortlist.bounds
            checks += [unsettled | (found.partner == truth.partner), (ratio > 0.9) & (ratio <= 1)]
            checks += [exact.partner == truth.partner, exact.cost == truth.cost]
        checks.append(
            cuda.distances(rows, rows, 2.0, 1.0) == portable.distances(rows, rows, 2.0, 1.0)
        )
        agreed = to_host(xp.stack([xp.all(check) for check in checks])).all()
    except Exception as error:  # Compilers and drivers fail in ways that cannot be listed.
        return f"the fused kernels failed ({type(error).__name__}: {str(error)[-300:]})"
    return None if agreed else "the fused kernels disagree with the portable backend"
