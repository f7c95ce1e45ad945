"""The backend in the Array API alone: the floor for any library, and the others' reference.

Its docstrings state the contract of each primitive. A primitive that updates an array returns
the result, and may have used up its argument.
"""

from gpuclust._backends.portable.exact import (
    distances,
    largest_magnitude,
    merge,
    merge_groups,
    verify,
)
from gpuclust._backends.portable.index import PortableIndex as Index
from gpuclust._backends.portable.index import spatial_order
from gpuclust._backends.portable.sorting import first_copies, grouped, put, put_min, select

#: Whether the compiled host loops can read this backend's arrays where they lie.
ON_HOST = False
#: Against no more targets than this, putting the queries in spatial order does not repay.
FEWEST_TO_ORDER = 2**62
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
