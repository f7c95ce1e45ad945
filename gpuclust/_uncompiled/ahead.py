"""Compile the kernels that end a large linkage in a second process, while this one does the rest.

numba compiles on one thread, and those kernels are nearly half of the wait. They arrive through
the disk cache, so if the process fails or is late, they are just compiled here.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from gpuclust import _jit
from gpuclust._core.dendrogram import _name
from gpuclust._native.threads import thread_count

_SMALL_LINKAGE = """
import gpuclust, numpy
rows = numpy.random.default_rng(0).random((50, 3))
gpuclust.cut(gpuclust.linkage(rows, "ward", device="cpu"), 2)
"""


def compile_last_merges() -> "subprocess.Popen[bytes] | None":
    """Start the process, if it can help."""
    # In a frozen or embedding program, the executable is that program.
    is_python = Path(sys.executable or "").name.startswith("python") and not hasattr(sys, "frozen")
    if not is_python or thread_count() < 2 or not _jit.is_cached(_name):
        return None
    path = os.pathsep.join(map(str, sys.path))
    with suppress(OSError):
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _SMALL_LINKAGE],
            env=os.environ | {"GPUCLUST_ALWAYS_COMPILE": "1", "PYTHONPATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    return None
