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
from gpuclust._model.clusters import Clusters, of_rows
from gpuclust._model.criteria import WARD, Criterion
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


def has_run() -> bool:
    """Say whether this process has paid for starting a GPU, and for the check."""
    return fused_problem.cache_info().currsize > 0


def trial(asarray: Callable[[HostArray], Array]) -> str | None:
    """Run the search kernels on a small, ragged input; return what went wrong, if anything did.

    The right answers are worked out on the host, so that the check compiles little else.
    """
    rng = np.random.default_rng(0)
    clusters = of_rows(rng.normal(size=(150, 19)), rng.integers(1, 4, 150) + 0.0)
    side, criterion = Side(clusters, clusters.rank, clusters.rank), Criterion(WARD)
    truth = portable.Index(side, criterion).exact(side, 4, None)
    checks = []
    try:
        cuda = importlib.import_module("gpuclust._backends.cuda")
        clusters = Clusters(*map(asarray, clusters))
        side = Side(clusters, clusters.rank, clusters.rank)
        index = cuda.Index(side, criterion)
        for search in index.filters(side, None):
            ratio = to_host(search(side, 4, None).bounds) / truth.shortlist.bounds
            checks.append((ratio > 0.9) & (ratio <= 1))
        found = index.exact(side, 4, None)
        checks.append(to_host(found.shortlist.ids) == truth.shortlist.ids)
        checks.append(to_host(found.cost) == truth.cost)
    except Exception as error:  # Compilers and drivers fail in ways that cannot be listed.
        return f"the fused kernels failed ({type(error).__name__}: {str(error)[-300:]})"
    agreed = all(check.all() for check in checks)
    return None if agreed else "the fused kernels disagree with the portable backend"
