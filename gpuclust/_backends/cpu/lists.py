"""The shortlists that the tiles fill, kept sorted with no branch."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.search import Shortlist
from gpuclust._jit import jitable, kernel
from gpuclust._native.simd import (
    F32_LANES,
    F64_LANES,
    as_unsigned,
    load,
    maximum,
    minimum,
    select,
    store,
)
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

_PLACE_BITS = 2**31 - 1
_EMPTY = 2.0**1000  # It has none of those bits set.


class Lists(NamedTuple):
    """The lowest bounds met so far, for each query.

    A target is passed over if its bound is not under the query's limit. The limit falls to the last
    bound of a full list. It also falls to just above the likely cost of the ``depth``-th nearest
    target, as no higher cost is wanted. That guess decides only how much is proved.
    """

    #: A spare vector, and then ``width`` ascending float64 keys for each query. A key is a bound
    #: with the target's place, plus 1, in its lowest bits, so that one sort moves both.
    keys: HostArray
    width: int  # whole vectors
    limit: HostArray  # (q,) float32, padded to whole panels
    depth: int
    caution: float  # that "just above", in units of the gap between a bound and its estimate


def empty_lists(limits: HostArray, places: int, depth: int, caution: float) -> Lists:
    """Return lists of at least so many places, under some first limits."""
    q, width = len(limits), places + -places % F64_LANES
    keys = aligned((F64_LANES + q * width,), np.float64)
    keys[:] = _EMPTY
    limit = np.full(q + -q % F32_LANES, -math.inf, np.float32)
    with np.errstate(over="ignore"):
        limit[:q] = limits
    return Lists(keys, width, limit, depth, caution)


@jitable
def _bound_in(key: float) -> float:
    return float(np.int64(np.float64(key).view(np.int64) & ~_PLACE_BITS).view(np.float64))


@jitable
def offer(lists: Lists, query: int, place: int, bound: float, gap: float) -> None:
    """Put a target in a query's list. Its cost is probably at most ``gap`` above its bound."""
    keys, first = lists.keys, F64_LANES + query * lists.width
    bits = np.float64(bound + 1e-300).view(np.int64)  # The addition keeps it a normal number.
    key = np.int64((bits & ~_PLACE_BITS) | (place + 1)).view(np.float64)
    # Each place takes the middle one of its own key, the key before it, and the new one.
    for start in range(first + lists.width - F64_LANES, first - 1, -F64_LANES):
        before = select(-1 if start > first else -2, load(keys, (start - 1,)), 0.0)
        store(keys, (start,), minimum(load(keys, (start,)), maximum(before, key)))
    last = _bound_in(keys[as_unsigned(first + lists.width - 1)])
    deepest = keys[as_unsigned(first + lists.depth - 1)]
    guess = deepest * (1 + 2.0**-19) + lists.caution * gap
    limit = min(last, guess if key <= deepest else math.inf)
    lists.limit[as_unsigned(query)] = min(lists.limit[as_unsigned(query)], np.float32(limit))


@kernel
def read_lists(
    lists: Lists,
    first: int,
    ids: HostArray,
    shift: int,
    factor: float,
    out: Shortlist,
    start: int,
    stop: int,
) -> None:
    """Write rows of a shortlist from the lists after ``first``, as ``ids[place - shift]``."""
    for row in range(start, stop):
        keys = lists.keys[F64_LANES + (first + row) * lists.width :]
        for slot in range(out.ids.shape[1]):
            place = (np.float64(keys[slot]).view(np.int64) & _PLACE_BITS) - 1
            out.ids[row, slot] = ids[as_unsigned(place - shift)] if place >= 0 else -1
            bound = np.float32(_bound_in(keys[slot]))  # It is infinite in an empty place.
            out.bounds[row, slot] = bound * factor
        out.lower_bound[row] = lists.limit[first + row] * factor
