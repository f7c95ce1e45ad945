"""Put clusters in k-d order, by quickselect."""

import numpy as np

from gpuclust._jit import jitable, kernel
from gpuclust._native.simd import F64_LANES, as_unsigned
from gpuclust._native.threads import each, thread_count
from gpuclust._typing import HostArray

_SAMPLE = 32


@jitable
def _widest_axis(points: HostArray, ids: HostArray, sums: HostArray) -> int:
    """Return the column that varies most over a sample. ``sums`` is (2, d) scratch."""
    d = points.shape[1]
    count = min(_SAMPLE, len(ids) // 4)
    total, squares, origin = sums[0], sums[1], points[ids[len(ids) - 1]]
    for k in range(d):
        total[k] = squares[k] = 0.0
    for place in range(count):
        point = points[ids[place * len(ids) // count]]
        for k in range(d):
            gap = point[k] - origin[k]
            total[k] += gap
            squares[k] += gap * gap
    axis, widest = 0, -1.0
    for k in range(d):
        spread = squares[k] * (count + 1) - total[k] * total[k]
        if spread > widest:
            axis, widest = k, spread
    return axis


@jitable
def _partition(keys: HostArray, ids: HostArray, start: int, stop: int, pivot: float) -> int:
    """Move the keys below the pivot to the front, with no branch; return where they end."""
    end = start
    for place in range(start, stop):
        key, name = keys[as_unsigned(place)], ids[as_unsigned(place)]
        keys[as_unsigned(place)], ids[as_unsigned(place)] = (
            keys[as_unsigned(end)],
            ids[as_unsigned(end)],
        )
        keys[as_unsigned(end)], ids[as_unsigned(end)] = key, name
        end += key < pivot
    return end


@jitable
def _select(keys: HostArray, ids: HostArray, middle: int) -> None:
    """Reorder both arrays so that no key before ``middle`` exceeds one from there on."""
    start, stop, seed = 0, len(keys), len(keys)
    while start < middle < stop:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        size = stop - start
        shift = (seed * (size // 3)) >> 31
        a, b, c = keys[start + shift], keys[start + size // 3 + shift], keys[stop - 1 - shift]
        pivot = max(min(a, b), min(max(a, b), c))
        end = _partition(keys, ids, start, stop, pivot)
        if end == start:
            end = _partition(keys, ids, start, stop, np.nextafter(pivot, np.inf))
            if end >= middle:
                return
        if end <= middle:
            start = end
        else:
            stop = end


@kernel
def _split(
    points: HostArray, ids: HostArray, keys: HostArray, sums: HostArray, block: int, least: int
) -> None:
    """Split every aligned run of ``block`` ids in half, and so on down to runs of ``least``."""
    for first in range(0, len(ids), least):
        size = block
        while size > least:
            if first & (size - 1) == 0 and first + size // 2 < len(ids):
                run, values = ids[first : first + size], keys[first : first + size]
                axis = _widest_axis(points, run, sums)
                for place in range(len(run)):
                    values[place] = points[as_unsigned(run[place]), as_unsigned(axis)]
                _select(values, run, size // 2)
            size //= 2


def spatial_order(points: HostArray, ids: HostArray) -> HostArray:
    """Reorder ids so that each aligned run of a power of two is a cell of a k-d tree."""
    ids, keys = ids.copy(), np.empty(len(ids))
    n, d = len(ids), points.shape[1]
    leaf = F64_LANES if d <= 128 else 4 * F64_LANES

    def split_runs(size: int, least: int) -> None:
        def task(start: int) -> None:
            run = slice(start, start + size)
            _split(points, ids[run], keys[run], np.empty((2, d)), size, least)

        each(task, range(0, n, size), 8 * n * (size // least).bit_length())

    size = 1 << (n - 1).bit_length()
    while size > 4096 and (size > 1 << 18 or 2 * size * thread_count() > n):
        split_runs(size, size // 2)
        size //= 2
    split_runs(size, leaf)
    return ids
