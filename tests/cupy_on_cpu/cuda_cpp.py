"""Build the CUDA C++ that CuPy generates with g++, and run its threads one after another."""

import ctypes
import hashlib
import importlib.util
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_OPTIONS = (
    *("-std=c++17", "-O1", "-w", "-fpermissive", "-fPIC"),
    "-ffp-contract=off",
    *("-fvisibility=hidden", "-fno-gnu-unique"),  # Kernels reuse each other's names.
)
_ENTRY_POINT = """
extern "C" __attribute__((visibility("default")))
void launch(unsigned blocks, unsigned threads, void **arguments) {{
    run_grid([](void **given) {{ call({name}, given); }}, arguments, blocks, threads, {barriers});
}}
"""


class Kernel:
    def __init__(self, source, name):
        source = re.sub(r'#include [<"]cupy/.*', "", source)  # The prelude has what is needed.
        source = re.sub(r"extern __shared__ (.*?) (\w+)\[\];", r"\1 *\2 = (\1 *)shared;", source)
        source += _ENTRY_POINT.format(name=name, barriers=int("__sync" in source))
        self.name = name
        self.identity = _digest(source)
        library = _folder() / f"{self.identity}.so"
        options = "-shared", "-include", _folder() / "prelude.h", "-x", "c++", "-"
        _compile(library, *options, source=source)
        self._launch = ctypes.PyDLL(library).launch  # It keeps the GIL, as its state is static.
        self._launch.argtypes = [ctypes.c_uint, ctypes.c_uint, ctypes.c_ssize_t]

    def launch(self, grid, block, _, arguments):
        assert grid[1:] == block[1:] == (1, 1)
        self._launch(grid[0], block[0], arguments)


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _folder():
    """Return the cache of built kernels, with the precompiled prelude and the fibers in it."""
    prelude = (_HERE / "prelude.h").read_text()
    fibers = (_HERE / "fibers.c").read_text()
    version = _digest(prelude + fibers + (_include() / "cupy" / "carray.cuh").read_text())
    folder = Path(tempfile.gettempdir(), f"gpuclust-cupy-on-cpu-{os.getuid()}-{version}")
    folder.mkdir(mode=0o700, exist_ok=True)
    _compile(folder / "prelude.h.gch", "-x", "c++-header", _HERE / "prelude.h")
    _compile(folder / "fibers.so", "-shared", "-fvisibility=default", "-x", "c", _HERE / "fibers.c")
    ctypes.CDLL(folder / "fibers.so", ctypes.RTLD_GLOBAL)
    return folder


def _include():
    return Path(importlib.util.find_spec("cupy").origin).parent / "_core" / "include"


def _compile(path, *options, source=""):
    if path.exists():
        return
    unfinished = f"{path}.{os.getpid()}"  # Test processes share the cache.
    command = ["g++", *_OPTIONS, "-I", _include(), *options, "-o", unfinished]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    if result.returncode:
        raise RuntimeError(f"g++ failed:\n{result.stderr[:3000]}\n{source}")
    os.replace(unfinished, path)
