"""The tuned backend for NumPy arrays. ``portable`` states each primitive's contract."""

import numpy as np

from gpuclust._backends.cpu.copies import first_copies, grouped
from gpuclust._backends.cpu.exact import largest_magnitude, merge, verify
from gpuclust._backends.cpu.order import spatial_order
from gpuclust._backends.cpu.pairwise import cross_distances as distances
from gpuclust._backends.cpu.runs import merge_groups
from gpuclust._backends.cpu.scan import CpuIndex as Index
from gpuclust._typing import HostArray

ON_HOST = True
FEWEST_TO_ORDER = 4096
__all__ = [
    "Index",
    "distances",
    "first_copies",
    "grouped",
    "largest_magnitude",
    "merge",
    "merge_groups",
    "put",
    "put_min",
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
