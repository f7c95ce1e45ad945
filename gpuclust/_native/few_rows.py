"""The nearest centres of a row or two, where even passing cluster features would take longer."""

import math

import numpy as np

from gpuclust._jit import kernel
from gpuclust._native.clusters import fold
from gpuclust._typing import HostArray


@kernel
def _nearest(
    rows: HostArray, columns: HostArray, scratch: HostArray, nearest: HostArray, d2: HostArray
) -> None:
    """Write each row's nearest centre, and ``d2`` to it. Ties go to the lower centre.

    ``columns`` is (d, m), the centres transposed. ``scratch`` is (m + d,).
    """
    d, m = columns.shape
    sums = scratch[:m]
    squares = scratch[m:]
    for i in range(len(rows)):
        # The filter sums a column at a time, which vectorises over the centres.
        for j in range(m):
            sums[j] = 0.0
        for k in range(d):
            value = rows[i, k]
            column = columns[k]
            for j in range(m):
                gap = column[j] - value
                sums[j] += gap * gap
        # Any two orders of adding the same d squares agree within this factor.
        slack = 1 + d * 2.0**-50
        nearest[i] = 0
        d2[i] = bound = math.inf
        for j in range(m):
            if sums[j] <= bound:
                for k in range(d):
                    gap = columns[k, j] - rows[i, k]
                    squares[k] = gap * gap
                exact = fold(squares, d)
                if exact < d2[i]:
                    nearest[i] = j
                    d2[i] = exact
                    bound = exact * slack


def nearest_centres(rows: HostArray, columns: HostArray) -> tuple[HostArray, HostArray]:
    """Return each row's nearest of some transposed centres, and the squared distance to it."""
    d, m = columns.shape
    nearest = np.empty(len(rows), np.int64)
    d2 = np.empty(len(rows))
    _nearest(rows, columns, np.empty(m + d), nearest, d2)
    return nearest, d2
