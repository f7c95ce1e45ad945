"""The lists that the search kernels write, and their merger into sorted shortlists.

An entry is a float64 value and an int64 name, and entries order by the one and then the other.
A name has the target's id in its lowest 31 bits, and may have its first row above them.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.formulas import INFINITY
from gpuclust._typing import Array

ID_BITS = tl.constexpr(31)
#: The name in an empty place, whose value is the upper bound.
NO_NAME = tl.constexpr(2**62)
_STEP = tl.constexpr(16)  # entries


class Lists(NamedTuple):
    """The unordered lists of ``q`` queries: side by side, one from each program that shares it."""

    costs: Array  # (q, width), exact or lower bounds
    names: Array  # (q, width)
    q: int
    width: int
    upper_bounds: Array  # (q,); it is not read unless ``has_upper_bounds``
    has_upper_bounds: int


@triton.jit
def load_upper_bounds(lists: tl.tuple, rows: tl.tensor) -> tl.tensor:
    """Return some queries' upper bounds. Rows past the last query have use for nothing."""
    real = rows < lists.q
    return tl.where(
        real,
        tl.load(lists.upper_bounds + rows, real & (lists.has_upper_bounds > 0), INFINITY),
        -1.0,
    )


@triton.jit
def store_lists(lists: tl.tuple, rows: tl.tensor, values: tl.tensor, names: tl.tensor) -> None:
    """Write this program's lists."""
    K: tl.constexpr = values.shape[1]
    offsets = rows[:, None] * lists.width + tl.program_id(1) * K + tl.arange(0, K)[None, :]
    tl.store(lists.costs + offsets, values, (rows < lists.q)[:, None])
    tl.store(lists.names + offsets, names, (rows < lists.q)[:, None])


@triton.jit
def precedes(
    value: tl.tensor, name: tl.tensor, other_value: tl.tensor, other_name: tl.tensor
) -> tl.tensor:
    """Say whether an entry comes before another."""
    return (value < other_value) | ((value == other_value) & (name < other_name))


@triton.jit
def first_entry(values: tl.tensor, names: tl.tensor) -> tl.tuple:
    """Return the entry that comes first in each row."""
    value = tl.min(values, 1)
    return value, tl.min(tl.where(values == value[:, None], names, NO_NAME), 1)


@triton.jit
def sort_lists(
    lists: tl.tuple, shortlist: tl.tuple, k: tl.tensor, shrink: tl.tensor, ROWS: tl.constexpr
) -> None:
    """Write each query's first ``k`` entries as a ``Shortlist``, with values times ``shrink``."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    real = rows < lists.q
    last_value = tl.full((ROWS,), -1.0, tl.float64)
    last_name = tl.zeros((ROWS,), tl.int64)
    for place in range(k):
        value = tl.full((ROWS,), INFINITY, tl.float64)
        name = tl.full((ROWS,), NO_NAME, tl.int64)
        for first in range(0, lists.width, _STEP):
            columns = first + tl.arange(0, _STEP)[None, :]
            present = real[:, None] & (columns < lists.width)
            offsets = rows[:, None] * lists.width + columns
            values = tl.load(lists.costs + offsets, present, INFINITY)
            names = tl.load(lists.names + offsets, present, NO_NAME)
            # Empty places are all alike, and one may be taken again and again.
            unused = precedes(last_value[:, None], last_name[:, None], values, names)
            unused |= names == NO_NAME
            step_value, step_name = first_entry(
                tl.where(unused, values, INFINITY), tl.where(unused, names, NO_NAME)
            )
            better = precedes(step_value, step_name, value, name)
            value = tl.where(better, step_value, value)
            name = tl.where(better, step_name, name)
        ids = tl.where(name == NO_NAME, -1, name & (2**ID_BITS - 1))
        tl.store(shortlist.ids + rows * k + place, ids, real)
        tl.store(shortlist.bounds + rows * k + place, value * shrink, real)
        last_value, last_name = value, name
    tl.store(shortlist.lower_bound + rows, last_value * shrink, real)
