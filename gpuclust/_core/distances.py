"""Distances that users have computed: forgive their rounding, and refuse their mistakes."""

import numpy as np

from gpuclust._core.errors import RowError
from gpuclust._typing import HostArray

LARGEST_DISTANCE = 1e60
_BAND = 128  # rows that are compared with their columns at once
_SAMPLE = 1000  # entries that give the scale of the distances
ASYMMETRY = 1e-4  # relative to the entry itself
_UNIT_ROUNDING = 5e-6  # what float32 may leave in `1 - similarity`


def rounding_error(distances: HostArray) -> float:
    """Return how far from its true value rounding may have put an entry near 0.

    It follows the small entries, so that a few huge ones excuse nothing.
    """
    if distances.dtype.kind != "f" or distances.size == 0:
        return 0.0
    sample = distances.flat[:: distances.size // _SAMPLE + 1]
    positive = sample[(sample > 0) & np.isfinite(sample)]
    quartile = float(np.quantile(positive, 0.25, method="lower")) if len(positive) else 0.0
    last_bits = 16 * float(np.finfo(distances.dtype).eps)
    # In a matrix that is tiny throughout, an entry of float32's rounding is a real distance.
    from_similarity = min(_UNIT_ROUNDING, 0.01 * float(distances.max()))
    from_dot_products = 1e-5 * quartile
    return min(max(last_bits, from_similarity, from_dot_products), 0.01)


def checked_distances(distances: HostArray, name: str) -> HostArray:
    """Return distances of any shape, with 0 for those that rounding made negative."""
    if distances.size == 0 or (distances.min() >= 0 and float(distances.max()) <= LARGEST_DISTANCE):
        return distances
    valid = (distances >= -rounding_error(distances)) & (distances <= np.float64(LARGEST_DISTANCE))
    if valid.all():
        return np.maximum(distances, 0)
    place = np.unravel_index(valid.argmin(), valid.shape)
    rule = f"Distances must be from 0 to {LARGEST_DISTANCE:g}, with no NaN or infinity"
    if distances.ndim == 2:
        raise RowError(f"{rule}, but row {{row}} of {name} has {distances[place]}.", int(place[0]))
    raise ValueError(f"{rule}, but {name}{list(map(int, place))} is {distances[place]}.")


def condensed_form(square: HostArray, name: str) -> HostArray:
    """Return float64 condensed distances, from a symmetric matrix or from one of its triangles."""
    from scipy.spatial.distance import squareform

    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise ValueError(f"Distances in {name} must be square, not of shape {square.shape}.")
    tolerance = rounding_error(square)
    _check_diagonal(square, name, tolerance)
    square = checked_distances(square, name)
    if _is_upper_triangle(square.T):
        square = square.T
    elif not _is_upper_triangle(square):
        _check_symmetry(square, name, tolerance)
    return np.asarray(squareform(square, checks=False), np.float64)


def _check_diagonal(square: HostArray, name: str, tolerance: float) -> None:
    # The diagonal is never used, and the root of a rounding error is large, so this is lenient.
    row = int(square.diagonal().argmax())
    if float(square[row, row]) > max(tolerance, 0.01 * float(square.max())):
        raise RowError(
            f"In {name}, row {{row}} is at a distance of {float(square[row, row]):g} from itself, "
            "but the diagonal must be 0. If this is a similarity matrix S, give 1 - S.",
            row,
        )


def _is_upper_triangle(square: HostArray) -> bool:
    return not any(square[row, :row].any() for row in range(len(square)))


def _check_symmetry(square: HostArray, name: str, tolerance: float) -> None:
    for top in range(0, len(square), _BAND):
        upper = np.asarray(square[top : top + _BAND, top:], np.float64)
        lower = np.asarray(square[top:, top : top + _BAND].T, np.float64)
        differs = np.abs(upper - lower) > tolerance + ASYMMETRY * upper
        if differs.any():
            row, column = np.argwhere(differs)[0]
            raise RowError(
                f"Distances must be symmetric or fill one triangle, but row {{row}} of {name} has "
                f"{upper[row, column]:g} where its column has {lower[row, column]:g}.",
                top + int(row),
            )
