"""Check scalar parameters."""

import numbers
from typing import Any


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """Return an integer parameter, or refuse it."""
    _check_scalar(value, name, numbers.Integral, least)
    return int(value)


def real_number(value: Any, name: str, positive: bool = False) -> float:
    """Return a parameter that is a number and not negative, or refuse it."""
    _check_scalar(value, name, numbers.Real, 0, "neither" if positive else "left")
    return float(value)


def _check_scalar(value: Any, name: str, kind: Any, least: int, ends: str = "left") -> None:
    # `linkage` and `cut` do not otherwise need scikit-learn, whose import is slower than most jobs.
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if is_number and (value > least or (value == least and ends == "left")):
        return
    from sklearn.utils import check_scalar

    try:
        check_scalar(value, name, kind, min_val=least, include_boundaries=ends)
    except TypeError as error:
        raise ValueError(str(error)) from None
    raise ValueError(f"{name} must be a number, not {value!r}.")  # It lets True and NaN through.


def one_of(value: Any, name: str, options: tuple[Any, ...]) -> Any:
    """Return a parameter that is one of the options, or refuse it."""
    if not any(
        value is option or (isinstance(value, str) and value == option) for option in options
    ):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def as_budget(memory_budget: Any) -> int | None:
    """Return a memory budget in bytes."""
    if memory_budget is None:
        return None
    return int(min(real_number(memory_budget, "memory_budget", positive=True), 2**62))


def cluster_count(n_clusters: Any, n: int) -> int:
    """Return a number of clusters that ``n`` rows can form."""
    if whole_number(n_clusters, "n_clusters") > n:
        raise ValueError(f"n_clusters={n_clusters} is more than the number of rows, n_samples={n}.")
    return int(n_clusters)
