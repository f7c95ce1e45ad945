"""Keys to sort rows by: a hash, and the coordinate that splits a cell of a k-d tree."""

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.formulas import INFINITY

_STEP = tl.constexpr(32)  # columns
_SAMPLE = tl.constexpr(16)  # rows
_ODD = tl.constexpr(0x2545F4914F6CDD1D)


@triton.jit
def hash_rows(
    points: tl.tensor, out: tl.tensor, n: tl.tensor, d: tl.tensor, ROWS: tl.constexpr
) -> None:
    """Write an int64 for each float64 row, the same for equal rows."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS,), tl.int64)
    for first in range(0, d, _STEP):
        columns = first + tl.arange(0, _STEP)[None, :].to(tl.int64)
        present = (rows < n)[:, None] & (columns < d)
        values = tl.load(points + rows[:, None] * d + columns, present, 0.0)
        bits = tl.where(values == 0, 0, values.to(tl.int64, bitcast=True))  # -0 equals 0.
        mixed = (bits ^ (bits >> 32) ^ (columns * _ODD)) * _ODD
        total += tl.sum((mixed ^ (mixed >> 29)) * _ODD, 1)
    tl.store(out + rows, total, rows < n)


@triton.jit
def split_keys(
    points: tl.tensor,
    ids: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    cell: tl.tensor,
    size: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    """Write each point's coordinate along the widest axis of its run of ``cell`` ids.

    Past the ``n`` ids, up to ``size``, keys are infinite. A cell is whole tiles, and each of its
    programs chooses the axis from the same sample.
    """
    first_row = tl.program_id(0).to(tl.int64) * ROWS
    start = first_row // cell * cell
    count = tl.minimum(cell, n - start)
    sample = tl.load(ids + start + tl.arange(0, _SAMPLE) * count // _SAMPLE)
    axis = d * 0
    widest = tl.zeros((), tl.float64)
    for first in range(0, d, _STEP):
        columns = first + tl.arange(0, _STEP)[None, :]
        values = tl.load(points + sample[:, None] * d + columns, columns < d, 0.0)
        spread = tl.sum(tl.abs(values - tl.sum(values, 0)[None, :] / _SAMPLE), 0)
        axis = tl.where(tl.max(spread) > widest, first + tl.argmax(spread, 0), axis)
        widest = tl.maximum(tl.max(spread), widest)
    rows = first_row + tl.arange(0, ROWS)
    own = tl.load(ids + rows, rows < n, 0)
    tl.store(out + rows, tl.load(points + own * d + axis, rows < n, INFINITY), rows < size)
