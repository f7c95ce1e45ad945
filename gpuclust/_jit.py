"""The decorators that every compiled function in the package goes through."""

import gc
import hashlib
import inspect
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import infer_global, make_overload_template
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])
#: Given a kernel's Python function, returns what to call in its place, or None to compile it.
Substitute: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any] | None]

# Compiled code allocates nothing, so it needs no reference counts. Counting is atomic, and
# threads that share an array would queue for its counter.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_IMPORTED_FROM = re.compile(rb"^from (gpuclust[\w.]*) import", re.MULTILINE)
#: For kernels to pass to kernels, which numba would compile once more for a plain literal.
NONE, ZERO = cast(int, np.int64(-1)), cast(int, np.int64(0))
#: If set, it is asked about each kernel that is neither in memory nor on disk.
substitute: ContextVar[Substitute | None] = ContextVar("substitute", default=None)
#: Whether the job should take the routes that need least of the compiler. See ``_uncompiled``.
uncompiled: ContextVar[bool] = ContextVar("uncompiled", default=False)

_SILENT_SECONDS = 1.0
_NOTICE = (
    "gpuclust is compiling for this processor, which takes several seconds. The result is kept: "
    "`gpuclust compile` does it all ahead of time."
)
#: How long this process has spent compiling, and whether it has said so.
compiler = SimpleNamespace(seconds=0.0, announced=False)


class _OptionalCache(FunctionCache):
    """numba's disk cache, without which a call still succeeds: the disk may be full."""

    def holds(self, arguments: tuple[Any, ...], codegen: Any) -> bool:
        """Say whether there is code for some arguments, without starting the compiler."""
        with suppress(OSError):
            if index := self._cache_file._load_index():
                return self._index_key(tuple(map(numba.typeof, arguments)), codegen) in index
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return stored code, unless two processes that saved at once have mixed up their files."""
        compiled = super().load_overload(signature, context)
        return compiled if compiled and compiled.signature.args == tuple(signature) else None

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
    # numba calls this when it has no code in memory, so a warm call never comes here.
    compiled._compile_for_args = partial(_code_for, compiled, compiled._compile_for_args)
    return cast(Function, compiled)


def is_cached(compiled: Any) -> bool:
    """Say whether a kernel has a folder that its code can be written to."""
    return isinstance(compiled._cache, _OptionalCache)


def _code_for(compiled: Any, load_or_compile: Callable[..., Any], *arguments: Any) -> Any:
    """Return what a kernel's call should run: code from the disk, a substitute, or new code."""
    if is_cached(compiled) and compiled._cache.holds(arguments, compiled.targetctx.codegen()):
        return load_or_compile(*arguments)
    if (ask := substitute.get()) and (function := ask(compiled.py_func)):
        return function
    with _compiling():
        return load_or_compile(*arguments)


@contextmanager
def _compiling() -> Iterator[None]:
    """Tell a person who is waiting, once. Pause garbage collection, a tenth of numba's time."""
    with global_compiler_lock:
        if compiler.seconds >= _SILENT_SECONDS and not compiler.announced:
            compiler.announced = True
            if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
                print(_NOTICE, file=sys.stderr, flush=True)
        was_collecting = gc.isenabled()
        start = time.perf_counter()
        gc.disable()
        try:
            yield
        finally:
            compiler.seconds += time.perf_counter() - start
            if was_collecting:
                gc.enable()


def jitable(function: Function) -> Function:
    """Let kernels call a function, which stays a plain function for everyone else."""
    return _inlined(function, fastmath=False)


def reordering(function: Function) -> Function:
    """Like ``jitable``, but sums may be taken in any order. For bounds only."""
    return _inlined(function, fastmath={"reassoc", "contract"})


def _inlined(function: Function, fastmath: bool | set[str]) -> Function:
    """Do as numba's ``register_jitable``, which compiles again for each kind of caller."""

    @cache
    def compiled() -> Any:
        options: dict[str, Any] = {
            "no_cpython_wrapper": True,
            "no_cfunc_wrapper": True,
            "forceinline": True,
        }
        options |= {"fastmath": fastmath, **_OPTIONS}
        return numba.njit(pipeline_class=_InliningCompiler, **options)(function)

    template = make_overload_template(function, lambda *_, **__: function, {}, False, "never")
    template._get_jit_decorator = lambda _: lambda **_: lambda _: compiled()
    infer_global(function, numba.types.Function(template))
    return function


class _InlinedLibrary(JITCodeLibrary):
    """LLVM's code for a function that is only ever inlined, and so needs no machine code."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        """Leave it to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """Return null."""
        return 0


class _InliningCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """Compile a function into an ``_InlinedLibrary``."""
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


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
