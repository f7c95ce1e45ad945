"""Latitudes and longitudes in a table, for the haversine metric."""

import math

import numpy as np

from gpuclust._cli.features import FeatureMatrix
from gpuclust._core.sphere import LARGEST_LATITUDE, LARGEST_LONGITUDE

_ADVICE = "Name them in that order with --columns."


def units_per_radian(matrix: FeatureMatrix, names: list[str]) -> float:
    """Return what two columns must be divided by. They are degrees unless all fit in radians."""
    if len(names) != 2:
        raise ValueError(
            f"--metric haversine needs 2 columns, latitude and longitude, not {len(names)}. "
            + _ADVICE
        )
    latitude, longitude = np.max([np.abs(block).max(axis=0) for block in matrix.blocks()], axis=0)
    first, second = (name.lower() for name in names)
    is_swapped = ("lat" in second and "lat" not in first) or (first, second) == ("x", "y")
    if is_swapped or latitude > 90 or longitude > 360:
        raise ValueError(
            f"--metric haversine needs a latitude and then a longitude, which {names[0]!r} and "
            f"{names[1]!r} do not seem to be. {_ADVICE}"
        )
    are_radians = latitude <= LARGEST_LATITUDE and longitude <= LARGEST_LONGITUDE
    return 1.0 if are_radians else math.degrees(1.0)
