"""Run serial kernels side by side.

Threads last for one call, so there is no pool to be left broken by a fork or shared between
callers. The calling thread works too, and sees Ctrl-C between tasks.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from gpuclust import _progress as progress
from gpuclust._typing import HostArray

Task = TypeVar("Task")

# Work is counted in rough nanoseconds.
_WORTH_A_THREAD = 300_000
_LONGEST_TASK = 50_000_000


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Return how many threads may run: the limit on numba or on BLAS, whichever is lower."""
    limits = [library.num_threads for library in _blas().lib_controllers]
    return int(min([vars(numba.config)["NUMBA_NUM_THREADS"], *limits]))


def each(function: Callable[[Task], object], tasks: Sequence[Task], work: float) -> None:
    """Call ``function`` on every task, with as many threads as the total work deserves."""
    wanted = min(len(tasks), int(work / _WORTH_A_THREAD))
    pending = list(reversed(tasks))

    def drain() -> None:
        try:
            while True:
                try:
                    task = pending.pop()
                except IndexError:
                    return
                function(task)
                progress.pulse()
        finally:
            pending.clear()

    if wanted < 2 or (helpers := min(wanted, thread_count()) - 1) == 0:
        drain()
        return
    with ThreadPoolExecutor(helpers) as pool:
        running = [pool.submit(copy_context().run, drain) for _ in range(helpers)]
        drain()
        for future in running:
            future.result()


def in_ranges(function: Callable[[int, int], object], n: int, work: float, unit: int = 1) -> None:
    """Call ``function(start, stop)`` over ranges that cover ``n`` and start on a whole unit."""
    if work < 2 * _WORTH_A_THREAD:
        function(0, n)
        return
    pieces = max(min(8 * thread_count(), work / _WORTH_A_THREAD), work / _LONGEST_TASK)
    step = unit * max(1, int(n / pieces / unit))
    each(lambda start: function(start, min(start + step, n)), range(0, n, step), work)


def aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> HostArray:
    """Return an empty array that starts on a cache line, so that no vector load spans two."""
    size = np.dtype(dtype).itemsize
    for extent in shape:
        size *= extent
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)
