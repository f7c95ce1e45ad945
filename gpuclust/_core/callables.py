"""Metrics given as functions: SciPy's kind takes two rows, and scikit-learn's a whole table."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._typing import HostArray

_FROM_SKLEARN = {
    "cosine_distances": "cosine",
    "euclidean_distances": "euclidean",
    "manhattan_distances": "cityblock",
}


def builtin_name(function: Callable[..., Any]) -> str | None:
    """Return the name of the metric that one of scikit-learn's own functions computes."""
    if getattr(function, "__module__", None) != "sklearn.metrics.pairwise":
        return None
    return _FROM_SKLEARN.get(function.__name__)


def takes_tables(function: Any) -> bool:
    """Say whether a metric maps a table to its square matrix: if so, it needs one argument."""
    try:
        signature = inspect.signature(function)
        signature.bind(None)
    except (TypeError, ValueError):  # Not a function, or no signature, or it needs two rows.
        return False
    return all(p.kind != p.VAR_POSITIONAL for p in signature.parameters.values())


def between_tables(function: Any, x: HostArray, y: HostArray) -> HostArray:
    """Return the (len(x), len(y)) distances, from a function that ``takes_tables``."""
    if "Y" in inspect.signature(function).parameters:
        return np.array(function(x, Y=y), np.float64)
    square = np.asarray(function(np.concatenate([x, y])))
    return np.array(square[: len(x), len(x) :], np.float64)
