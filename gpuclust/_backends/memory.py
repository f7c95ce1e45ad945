"""How much memory a job may take."""

import contextlib
import sys
from pathlib import Path

from array_api_compat import is_cupy_array

from gpuclust._typing import Array

_TRIVIAL = 1 << 26
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes(like: Array = None) -> int:
    """Return what the device that holds an array, or else the host, can still give."""
    if is_cupy_array(like):
        import cupy

        return int(like.device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())
    import psutil

    process = psutil.Process()
    limits = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        address_space = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space != psutil.RLIM_INFINITY:
            limits.append(address_space - process.memory_info().vms)
        with contextlib.suppress(OSError, ValueError):  # No container, or one with no limit.
            limits.append(int(_CONTAINER_LIMIT.read_text()) - process.memory_info().rss)
    return max(0, int(min(limits)))


def allowance(needed: int, budget: int | None, share: float, like: Array = None) -> int:
    """Return how much of ``needed`` may be taken: up to the budget, or a share of what is free."""
    if budget is None:
        budget = _TRIVIAL if needed <= _TRIVIAL else int(share * free_bytes(like))
    return min(needed, budget)


def require(needed: int, budget: int | None, job: str, like: Array = None) -> None:
    """Refuse a job that cannot fit."""
    if (allowed := allowance(needed, budget, 1.0, like)) < needed:
        limit = "are free" if budget is None else "is the memory budget"
        raise MemoryError(f"{job} needs {needed:,} bytes, and {allowed:,} {limit}.")
