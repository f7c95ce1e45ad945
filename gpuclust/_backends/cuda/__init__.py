"""The tuned backend for CuPy arrays. ``portable`` states each primitive's contract.

Outside ``launch`` it uses only what CuPy shares with NumPy, so that it can be tested on NumPy
arrays, with the kernels in Triton's interpreter.
"""

from gpuclust._backends.cuda.order import spatial_order
from gpuclust._backends.cuda.scan import distances, rescan, scan
from gpuclust._backends.portable import (
    first_copies,
    grouped,
    largest_magnitude,
    merge,
    select,
    verify,
)
from gpuclust._model.arrays import namespace
from gpuclust._typing import Array

ON_HOST = False
__all__ = [
    "distances",
    "first_copies",
    "grouped",
    "largest_magnitude",
    "merge",
    "put",
    "put_min",
    "rescan",
    "scan",
    "select",
    "spatial_order",
    "verify",
]


def put(target: Array, ids: Array, values: Array) -> Array:
    """Set ``target[ids]``, in place."""
    target[ids] = values
    return target


def put_min(target: Array, ids: Array, values: Array) -> Array:
    """Lower ``target[ids]`` to the values, in place. Nothing may be negative.

    Such numbers order as their bits do, and the GPU has an atomic minimum for those.
    """
    xp = namespace(target)
    xp.minimum.at(target.view(xp.uint64), ids, values.view(xp.uint64))
    return target
