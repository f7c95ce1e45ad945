"""Warnings about numbers that can be clustered, but probably not as the user means."""

import warnings

import numpy as np

from gpuclust._cli.features import FeatureMatrix
from gpuclust._typing import HostArray

_SAMPLE = 1 << 20  # values
_DOMINANT_SPREAD = 10  # times the other columns' typical spread
_LARGE_SENTINELS = (99, 999, 9999, 99999, 999999)


def warn_if_distances(matrix: FeatureMatrix) -> bool:
    """Warn if the numbers, before any scaling, look like a distance matrix. Says if they do."""
    n, d = matrix.shape
    if n != d or n < 3:
        return False
    corner = matrix[:1000, :][:, :1000]
    if not corner.any() or corner.diagonal().any() or not np.allclose(corner, corner.T, atol=0):
        return False
    # The library would say the same of unscaled rows, with advice for Python.
    warnings.filterwarnings("ignore", "X is square")
    warnings.warn(
        "The table is square and symmetric with a zero diagonal, but is being clustered as rows. "
        "If it holds distances, pass --metric precomputed --linkage average.",
        stacklevel=1,
    )
    return True


def warn_if_dominated(matrix: FeatureMatrix, names: list[str], is_numeric: HostArray) -> None:
    """Warn if one column varies so much that the others hardly count."""
    # A category's feature is 0 or 1, so its standard deviation is at most a half.
    spread = np.where(is_numeric, matrix.sample(_SAMPLE).std(axis=0), 0.5)
    others = np.sort(spread[spread > 0])[:-1]
    ratio = spread.max() / np.median(others) if len(others) else 0.0
    if ratio >= _DOMINANT_SPREAD and is_numeric[spread.argmax()]:
        warnings.warn(
            f"Column {names[spread.argmax()]!r} varies {ratio:,.0f} times as much as a typical "
            "one, so it swamps the rest. Pass --scale standard, or --scale none to keep it so.",
            stacklevel=1,
        )


def warn_if_sentinel(matrix: FeatureMatrix, names: list[str], is_numeric: HostArray) -> None:
    """Warn of a number, such as -200 or 9999, that repeats far outside the rest of its column."""
    sample = matrix.sample(_SAMPLE)
    for place in np.flatnonzero(is_numeric):
        values = sample[:, place]
        values = values[~np.isnan(values)]
        lowest = values.min(initial=0)
        highest = values.max(initial=0)
        if lowest <= -9 and lowest % 1 == 0 and _repeats_far_out(lowest, values):
            sentinel = lowest
        elif highest in _LARGE_SENTINELS and _repeats_far_out(highest, values):
            sentinel = highest
        else:
            continue
        warnings.warn(
            f"Column {names[place]!r} has {sentinel:.0f} many times, far from its other values. "
            f"If that marks a missing value, pass --missing {sentinel:.0f} --impute.",
            stacklevel=1,
        )
        return


def _repeats_far_out(extreme: float, values: HostArray) -> bool:
    others = values[values != extreme]
    if len(values) - len(others) < 3 or len(others) < 10:
        return False
    return bool(0 < 3 * others.std() < np.abs(others - extreme).min())
