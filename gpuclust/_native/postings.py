"""Sparse rows listed by column, and whole rows of distances from them."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust._core.sparse import SparseRows
from gpuclust._jit import kernel
from gpuclust._native.simd import as_unsigned
from gpuclust._typing import HostArray


class Postings(NamedTuple):
    """List ``i`` runs from ``starts[i]`` to the next start."""

    starts: HostArray  # int64
    ids: HostArray  # uint32: the rows that have a value in a column, or the columns of a row
    values: HostArray

    @classmethod
    def of(cls, matrix: Any) -> "Postings":
        """Return the lists of SciPy's CSC or CSR array."""
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)


class SparseDistances:
    """Rows of ``d2``. Columns are summed first to last, as for a dense matrix of distances."""

    def __init__(self, points: SparseRows) -> None:
        matrix = points.by_column()
        self.n = len(points)
        self.rows = Postings.of(matrix)
        self.columns = Postings.of(matrix.tocsc())

    def fill(self, ids: HostArray, out: HostArray) -> None:
        """Write ``d2`` from the rows ``ids`` to every row, at the start of each row of ``out``."""
        _sweep(self.rows, ids, self.columns, np.empty(self.n), out)


@kernel
def _sweep(
    rows: Postings, ids: HostArray, columns: Postings, shared: HostArray, out: HostArray
) -> None:
    """``shared`` is (n,) scratch, for the new sums of the rows that share a column with a query."""
    for line in range(len(ids)):
        sums = out[line]
        for j in range(len(shared)):
            sums[j] = 0.0
        done = 0  # the postings that have been added
        for entry in range(rows.starts[ids[line]], rows.starts[ids[line] + 1]):
            value = rows.values[entry]
            first = columns.starts[rows.ids[entry]]
            stop = columns.starts[rows.ids[entry] + 1]
            for posting in range(as_unsigned(done), as_unsigned(first)):
                sums[columns.ids[posting]] += columns.values[posting] * columns.values[posting]
            for posting in range(first, stop):
                gap = columns.values[posting] - value
                shared[posting - first] = sums[columns.ids[posting]] + gap * gap
            for j in range(len(shared)):
                sums[j] += value * value
            for posting in range(first, stop):
                sums[columns.ids[posting]] = shared[posting - first]
            done = stop
        for posting in range(as_unsigned(done), as_unsigned(len(columns.ids))):
            sums[columns.ids[posting]] += columns.values[posting] * columns.values[posting]
