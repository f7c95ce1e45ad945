"""Places as unit vectors. The great-circle distance rises with the chord between them."""

import math

import numpy as np

from gpuclust._core.arrays import namespace
from gpuclust._typing import Array, HostArray

#: In radians, with room for float32's rounding. Longitudes may run from 0 to a whole turn.
LARGEST_LATITUDE = math.pi / 2 * (1 + 1e-6)
LARGEST_LONGITUDE = 2 * math.pi * (1 + 1e-6)
_TAYLOR_TERMS = 12  # enough for float64, up to a right angle


def on_sphere(places: Array) -> Array:
    """Return (n, 3) unit vectors for latitudes and longitudes in radians."""
    xp = namespace(places)
    if places.shape[1] != 2:
        raise ValueError(
            f"The haversine metric needs 2 columns, latitude and longitude, not {places.shape[1]}."
        )
    latitude = places[:, 0]
    longitude = places[:, 1]
    _check_angles(latitude, "latitude", LARGEST_LATITUDE)
    _check_angles(longitude, "longitude", LARGEST_LONGITUDE)
    height, radius = _sine_and_cosine(latitude)
    east, front = _sine_and_cosine(longitude)
    return xp.stack([radius * front, radius * east, height], axis=1)


def as_places(vectors: HostArray) -> HostArray:
    """Return the latitudes and longitudes that vectors of any length point to."""
    front, east, height = vectors.T
    return np.column_stack([np.arctan2(height, np.hypot(front, east)), np.arctan2(east, front)])


def arcs(squared_chords: Array) -> Array:
    """Return great-circle distances, in radians."""
    xp = namespace(squared_chords)
    angles = 2 * xp.asin(xp.minimum(xp.sqrt(squared_chords) / 2, 1.0))
    return xp.where(squared_chords < math.inf, angles, math.inf)


def _check_angles(angles: Array, name: str, limit: float) -> None:
    xp = namespace(angles)
    largest = float(xp.max(xp.abs(angles)))
    if largest > limit:
        raise ValueError(
            f"The haversine metric takes latitude and then longitude, in radians, but a {name} is "
            f"{largest:.4g} from zero. Convert degrees with numpy.radians."
        )


def _sine_and_cosine(angles: Array) -> tuple[Array, Array]:
    """Sum their series. Products round alike everywhere, where each library's ``sin`` does not."""
    xp = namespace(angles)
    half_turns = xp.round(angles / math.pi)
    rest = angles - half_turns * math.pi
    square = rest * rest
    sine = xp.zeros_like(rest)
    cosine = xp.zeros_like(rest)
    for term in reversed(range(_TAYLOR_TERMS)):
        sine *= square
        sine += (-1) ** term / math.factorial(2 * term + 1)
        cosine *= square
        cosine += (-1) ** term / math.factorial(2 * term)
    sign = xp.where(xp.abs(half_turns) == 1, -1.0, xp.ones_like(rest))
    return sign * sine * rest, sign * cosine
