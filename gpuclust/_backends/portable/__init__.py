"""The backend in the Array API alone: the floor for any library, and the others' reference.

Its docstrings state the contract of each primitive. A primitive that updates an array returns
the result, and may have used up its argument.
"""

from gpuclust._backends.portable.exact import distances, largest_magnitude, merge, verify
from gpuclust._backends.portable.scan import rescan, scan, spatial_order
from gpuclust._backends.portable.sorting import first_copies, grouped, put, put_min, select

#: Whether the compiled host loops can read this backend's arrays where they lie.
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
