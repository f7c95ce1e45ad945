"""Find a row's nearest point from a guess at it, by the triangle inequality.

If a row is ``a`` from its guess and ``b`` from the best point so far, no point farther than
``a + b`` from the guess can win. So a row looks at a few units of sixteen points.
"""

import math

import numpy as np

from gpuclust._core.search import SAFETY
from gpuclust._jit import kernel
from gpuclust._native.pairwise import as_columns, padded, squared_gaps
from gpuclust._native.simd import (
    F64_LANES,
    as_unsigned,
    first_lane,
    load,
    maximum,
    minimum,
    reduce_min,
    select,
    splat,
    store,
)
from gpuclust._native.threads import aligned, in_ranges
from gpuclust._typing import HostArray


class Landmarks:
    """Points that stand near their neighbours, and how far each is from each unit of them."""

    def __init__(self, points: HostArray) -> None:
        self.points, self.columns = points, as_columns(points)
        self.reach = aligned((len(points), padded(len(self.columns))), np.float64)
        self.reach[:] = math.inf
        work = len(points) * points.size / 12
        in_ranges(lambda *span: _survey(points, self.columns, self.reach, *span), len(points), work)

    def confirm(self, rows: HostArray, guesses: HostArray) -> HostArray:
        """Return each row's nearest point, or -1 after a near tie or where it would be slow."""
        nearest, d = np.empty(len(rows), np.int64), rows.shape[1]
        most = 6 + len(self.columns) // 8  # Beyond this many units, float32 tiles are quicker.

        def task(start: int, stop: int) -> None:
            scratch = np.empty(F64_LANES)
            _confirm(rows, guesses, self.columns, self.reach, most, nearest, scratch, start, stop)

        in_ranges(task, len(rows), len(rows) * (30 + 3 * d))
        return nearest


@kernel
def _survey(points: HostArray, columns: HostArray, reach: HostArray, start: int, stop: int) -> None:
    for first in range(start, stop, F64_LANES):
        for unit in range(len(columns)):
            for i in range(first, min(first + F64_LANES, stop)):
                reach[i, unit] = (
                    math.sqrt(reduce_min(squared_gaps(columns, unit, points[i]))) * SAFETY
                )


@kernel
def _confirm(
    rows: HostArray,
    guesses: HostArray,
    columns: HostArray,
    reach: HostArray,
    most: int,
    nearest: HostArray,
    scratch: HostArray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        row, guess = rows[i], guesses[i]
        home = guess // F64_LANES
        lowest, second, units = (
            squared_gaps(columns, home, row),
            splat(math.inf),
            splat(float(home)),
        )
        store(scratch, (0,), lowest)
        radius = math.sqrt(scratch[as_unsigned(guess % F64_LANES)]) + math.sqrt(reduce_min(lowest))
        visits = 0
        for first in range(0, reach.shape[1], F64_LANES):
            lanes = load(reach, (guess, first)) <= radius
            while lanes and visits <= most:
                unit, lanes = first + first_lane(lanes), lanes & (lanes - 1)
                if unit != home:
                    gaps, visits = squared_gaps(columns, unit, row), visits + 1
                    units = select(lowest <= gaps, units, unit)
                    second, lowest = minimum(second, maximum(lowest, gaps)), minimum(lowest, gaps)
        limit = reduce_min(lowest) / SAFETY
        lanes = lowest <= limit
        unsure = (visits > most) | (lanes & (lanes - 1)) | (second <= limit)
        unit = int(reduce_min(select(lanes, units, math.inf)))
        nearest[i] = -1 if unsure else unit * F64_LANES + first_lane(lanes)
