"""Which calls run uncompiled: small ones, until they have taken as long as compiling would."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from functools import partial, wraps
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

import numpy as np

from gpuclust import _jit
from gpuclust._uncompiled.ahead import compile_last_merges
from gpuclust._validation.inputs import is_dask
from gpuclust._validation.sparse import is_sparse_matrix

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_MOST_ROWS = 2048
_MOST_VALUES = 1 << 17
#: The modules whose calls finish with greedy merges in a matrix.
_END_IN_A_MATRIX = (
    "gpuclust._api.hierarchy",
    "gpuclust._estimators.agglomerative",
    "gpuclust._estimators.summarising",
)
#: What this process may still spend uncompiled. It starts at about the time to compile one job.
seconds_left = 0.0 if os.environ.get("GPUCLUST_ALWAYS_COMPILE") == "1" else 8.0


class _NotCompiled(BaseException):
    """Abandons a call. Like an interrupt, it passes every handler of errors."""


class _Attempt:
    """A call on the compiled path."""

    def __init__(self, arguments: Iterable[Any], ends_in_a_matrix: bool) -> None:
        self.arguments = arguments
        self.ends_in_a_matrix = ends_in_a_matrix
        self.second_process: subprocess.Popen[bytes] | None = None
        self.is_large = False

    def on_missing_kernel(self, _: Callable[..., Any]) -> None:
        """Abandon a small call. For a large one, share the compiling."""
        if self.is_large:
            return
        if all(map(_allows_uncompiled, self.arguments)):
            raise _NotCompiled
        self.is_large = True
        if self.ends_in_a_matrix:
            self.second_process = compile_last_merges()

    def close(self) -> None:
        """Leave no process behind."""
        if self.second_process is not None:
            self.second_process.terminate()
            self.second_process.wait()


def uncompiled_if_small(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Spare a public call the wait for the compiler, if its arrays are small.

    The arguments must bound the work, and the function must change nothing if it is interrupted.
    """

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if seconds_left <= 0 or _jit.substitute.get() is not None:
            return function(*args, **kwargs)
        attempt = _Attempt((*args, *kwargs.values()), function.__module__ in _END_IN_A_MATRIX)
        token = _jit.substitute.set(attempt.on_missing_kernel)
        try:
            return function(*args, **kwargs)
        except _NotCompiled:
            pass
        finally:
            _jit.substitute.reset(token)
            attempt.close()
        return _run_uncompiled(partial(function, *args, **kwargs))

    return wrapper


def _run_uncompiled(job: Callable[[], Result]) -> Result:
    """Run a job on the portable backend, and interpret the missing kernels that allow it."""
    from gpuclust._uncompiled.interpreter import interpreted_kernel

    global seconds_left
    start = _clock()
    substitute = _jit.substitute.set(interpreted_kernel)
    uncompiled = _jit.uncompiled.set(True)
    try:
        return job()
    finally:
        _jit.uncompiled.reset(uncompiled)
        _jit.substitute.reset(substitute)
        seconds_left -= _clock() - start


def _clock() -> float:
    """Return the time on a clock that stops while the compiler works."""
    return float(time.perf_counter() - _jit.compiler.seconds)


def _allows_uncompiled(argument: Any) -> bool:
    """Say whether an argument is a small dense array, or a parameter that can be used twice."""
    if is_sparse_matrix(argument) or is_dask(argument):
        return False
    if not isinstance(getattr(argument, "random_state", None), Integral | None):
        return False  # The first attempt may have drawn from an estimator's generator.
    if argument is None or np.isscalar(argument) or callable(argument) or hasattr(argument, "fit"):
        return True
    shape = argument.shape if hasattr(argument, "shape") else np.asarray(argument, object).shape
    return math.prod(shape) <= _MOST_VALUES and (len(shape) < 2 or shape[0] <= _MOST_ROWS)
