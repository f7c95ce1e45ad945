"""The tuned backend for NumPy arrays. ``portable`` states each primitive's contract."""

import numpy as np

from gpuclust._backends.cpu.copies import first_copies, grouped
from gpuclust._backends.cpu.exact import largest_magnitude, merge, verify
from gpuclust._backends.cpu.order import spatial_order
from gpuclust._backends.cpu.scan import scan, scan_across
from gpuclust._backends.cpu.walk import walk as rescan
from gpuclust._typing import HostArray

ON_HOST = True
__all__ = [
    "first_copies",
    "grouped",
    "largest_magnitude",
    "merge",
    "put",
    "put_min",
    "rescan",
    "scan",
    "scan_across",
    "select",
    "spatial_order",
    "verify",
]


def select(*masks: HostArray) -> list[HostArray]:
    """Return where each mask is true."""
    return [np.flatnonzero(mask) for mask in masks]


def put(target: HostArray, ids: HostArray, values: HostArray) -> HostArray:
    """Set ``target[ids]``, in place."""
    target[ids] = values
    return target


def put_min(target: HostArray, ids: HostArray, values: HostArray) -> HostArray:
    """Lower ``target[ids]`` to the values, in place."""
    np.minimum.at(target, ids, values)
    return target
