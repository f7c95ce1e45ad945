"""Trust the fused kernels on a GPU only once they have agreed with the portable backend there."""

import importlib.util
import warnings
from collections.abc import Callable
from functools import cache
from typing import cast

import numpy as np

from gpuclust._backends import array_api
from gpuclust._backends.interface import Backend
from gpuclust._backends.transfer import to_host
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import WARD, Criterion
from gpuclust._core.search import PointSet
from gpuclust._typing import Array, HostArray

NO_TRITON = "Triton is not installed"


@cache
def backend_for_gpu(device: int) -> Backend:
    """Return the CUDA backend if it works on a GPU; or else the portable one, with one warning."""
    problem = fused_problem(device)
    if problem is None:
        return cast(Backend, importlib.import_module("gpuclust._backends.cuda"))
    if problem != NO_TRITON:
        warnings.warn(
            f"Using the slower portable backend on GPU {device}: {problem}.", stacklevel=2
        )
    return cast(Backend, array_api)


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
    clusters = from_rows(rng.normal(size=(150, 19)), rng.integers(1, 4, 150) + 0.0)
    side, criterion = PointSet(clusters, clusters.first_row, clusters.first_row), Criterion(WARD)
    truth = array_api.build_index(side, criterion).exact(side, 4, None)
    checks = []
    try:
        cuda = importlib.import_module("gpuclust._backends.cuda")
        clusters = Clusters(*map(asarray, clusters))
        side = PointSet(clusters, clusters.first_row, clusters.first_row)
        index = cuda.build_index(side, criterion)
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
