"""Run a kernel's own source as Python, with NumPy's meaning for its vectors.

Python takes about a microsecond for each step, so only a few steps can be afforded for each value
of the input. A few loops take more, and are handed whole arrays instead.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from gpuclust._backends import backend_of, block_slices
from gpuclust._core.clusters import Clusters, difference, power_sum
from gpuclust._core.search import Shortlist
from gpuclust._linkage.greedy import matrix
from gpuclust._linkage.greedy.queue import LOGGED, Queue
from gpuclust._native import pairwise, simd
from gpuclust._native.clusters import distance
from gpuclust._typing import HostArray
from gpuclust._uncompiled import lanes

#: The modules and kernels that are quick enough, and that hold for vectors of any length. All
#: other kernels are compiled, in a small job too.
_INTERPRETED = (
    "gpuclust._core.cuts.",
    "gpuclust._core.dendrogram.",
    "gpuclust._hdbscan.",
    "gpuclust._linkage.boruvka_matrix.",
    "gpuclust._linkage.greedy.bounds.",
    "gpuclust._linkage.greedy.matrix.",
    "gpuclust._linkage.greedy.queue.",
    "gpuclust._native.clusters.",
    "gpuclust._native.pairwise._mirror",
    "gpuclust._native.pairwise._unpack",
    "gpuclust._native.pairwise.distance_rows",
    "gpuclust._streaming.windowed_hac._append",
    "gpuclust._streaming.windowed_hac._replay",
)
_OUT_OF_CACHE = 32  # how many times larger a block is than a core's cache


def interpreted_kernel(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """Return what to call in place of a kernel, or None if it has to be compiled."""
    if not f"{function.__module__}.{function.__name__}".startswith(_INTERPRETED):
        return None
    return np.errstate(all="ignore")(_meaning(function))


def _meaning(value: Any) -> Any:
    """Return what a global of a kernel stands for in Python."""
    value = value.py_func if is_jitted(value) else value
    if getattr(value, "__module__", None) == simd.__name__:
        return lanes.OPERATIONS.get(value.__name__, value)
    if inspect.isfunction(value) and value.__module__.startswith("gpuclust."):
        return _ON_WHOLE_ARRAYS.get(value) or _as_python(value)
    return value


@cache
def _as_python(function: Any, **replaced: Any) -> Callable[..., Any]:
    """Return a function with the same code, in which each global has its ``_meaning``."""
    code, known = function.__code__, function.__globals__
    names = {name: _meaning(known[name]) for name in code.co_names if name in known}
    if "load" in names:  # Elsewhere, the width describes how an array is laid out.
        names["F64_LANES"] = lanes.WIDTH
    return FunctionType(code, names | replaced, argdefs=function.__defaults__)


def _distance_rows(
    points: HostArray,
    ids: HostArray,
    columns: HostArray,
    first: int,
    power: float,
    degree: float,
    out: HostArray,
    rows: HostArray,
) -> None:
    """Leave it to the backend, in blocks that stay in cache."""
    targets = columns[first:].transpose(1, 0, 2).reshape(columns.shape[1], -1).T
    start = first * simd.F64_LANES
    for block in block_slices(len(ids), _OUT_OF_CACHE * len(targets), ids):
        distances = backend_of(ids).distances(points[ids[block]], targets, power, degree)
        out[rows[block], start : start + len(targets)] = distances


def _distance(a: Clusters, i: int, b: Clusters, j: int, power: float, _: HostArray) -> Any:
    """Sum the columns as array code does."""
    residual_a = a.residual[min(i, len(a.residual) - 1)]
    residual_b = b.residual[min(j, len(b.residual) - 1)]
    return power_sum(difference(a.mean[i], residual_a, b.mean[j], residual_b), power)[()]


def _catch_up(rows: matrix.Rows, queue: Queue, slot: int) -> None:
    """Replay the last merge in all the rows that missed only that, so that none falls behind."""
    step = queue.counters[LOGGED] - 1
    if rows.replayed[slot] == step:
        behind = np.flatnonzero((rows.replayed == step) & (rows.row >= 0))
        places = rows.row[behind]
        merged = queue.log.left[step], queue.log.right[step]
        columns = {j: rows.matrix[:, j][places] for j in merged}
        _as_python(matrix.replay, max=np.maximum)(rows, queue, columns, step, step + 1)
        for j in merged:
            rows.matrix[:, j][places] = columns[j]
        rows.replayed[behind] = step + 1
    _as_python(matrix._catch_up, _COLD=math.inf)(rows, queue, slot)


def _verified(rows: matrix.Rows, slot: int, guess: int, stop: int) -> tuple[int, float]:
    """Let the backend verify all the candidates at once."""
    guess, cost = _as_python(matrix._verified)(rows, slot, guess, 0)
    candidates = np.flatnonzero(rows.costs[:stop] <= cost)
    if guess < 0 or len(candidates) < 2:
        return guess, cost
    shortlist = Shortlist(candidates[None], np.zeros((1, len(candidates))), np.zeros(1))
    clusters = rows.clusters
    verify = backend_of(candidates).verify
    found = verify(clusters, np.array([slot]), clusters, shortlist, rows.criterion)
    return found.neighbor[0], found.cost[0]


_ON_WHOLE_ARRAYS: dict[Any, Callable[..., Any]] = {
    vars(pairwise.distance_rows)["py_func"]: _distance_rows,
    distance: _distance,
    matrix._catch_up: _catch_up,
    matrix._verified: _verified,
}
