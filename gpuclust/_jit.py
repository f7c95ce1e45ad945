"""The decorators that every compiled function in the package goes through."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing, so it needs no reference counts. Counting is atomic, and
# threads that share an array would queue for its counter.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_IMPORTED_FROM = re.compile(rb"^from (gpuclust[\w.]*) import", re.MULTILINE)
#: For kernels to pass to kernels, which numba would compile once more for a plain literal.
NONE, ZERO = cast(int, np.int64(-1)), cast(int, np.int64(0))


class _OptionalCache(FunctionCache):
    """numba's disk cache, without which a call still succeeds: the disk may be full."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store compiled code, if it can be done."""
        try:
            super().save_overload(signature, compiled)
        except OSError:
            # The index is written first, and must not be left naming some older file.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def kernel(function: Function) -> Function:
    """Compile a serial function that Python calls, and that releases the GIL."""
    # numba keys its disk cache by name, and overlooks bounds checks and edits to other files.
    checked = "_checked" if vars(numba.config)["BOUNDSCHECK"] else ""
    function.__qualname__ += f"_{_digest(function.__module__)}{checked}"
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache folder is writable: compile in each process.
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)


def jitable(function: Function) -> Function:
    """Let kernels call a function, which stays a plain function for everyone else."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def reordering(function: Function) -> Function:
    """Like ``jitable``, but sums may be taken in any order. For bounds only."""
    options = _OPTIONS | {"forceinline": True, "fastmath": {"reassoc", "contract"}}
    return cast(Function, register_jitable(**options)(function))


@cache
def _digest(module_name: str) -> str:
    """Hash a module's source with that of every package module that it draws on."""
    seen, pending = set(), [module_name]
    while pending:
        name = pending.pop()
        if name.startswith("gpuclust.") and name not in seen:
            seen.add(name)
            pending += _drawn_on(name)
    return hashlib.sha256(b"".join(map(_source, sorted(seen)))).hexdigest()[:10]


def _drawn_on(module_name: str) -> list[str]:
    """Name the modules that a module's globals come from. A package only passes names on."""
    # A constant is compiled in, but does not know its module. The import statements do.
    imported = [name.decode() for name in _IMPORTED_FROM.findall(_source(module_name))]
    modules = [sys.modules.get(name) for name in imported]
    for value in vars(sys.modules[module_name]).values():
        if inspect.ismodule(value):
            modules.append(value)
        elif inspect.isfunction(value) or inspect.isclass(value) or is_jitted(value):
            modules.append(sys.modules.get(value.__module__))
    return [module.__name__ for module in modules if module and not hasattr(module, "__path__")]


@cache
def _source(module_name: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module_name])).read_bytes()
