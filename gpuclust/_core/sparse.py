"""Sparse rows, which stand in for the (n, d) array of a ``Clusters``, on the host.

Adding a zero changes no sum, so the entries alone give what ``halving_sum`` gives on a dense row,
to the bit, if they are added in its order. It first adds the columns that differ only in their
top bit. So entries are sorted by *key*, which is the column with its bits reversed: then the sum
is over a binary tree with the entries as its leaves, from left to right.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust._jit import jitable, kernel
from gpuclust._typing import HostArray

_KEY_BITS = 64


class Entries(NamedTuple):
    """Compressed rows, for compiled code. Row ``i`` runs from ``starts[i]`` to the next start."""

    starts: HostArray  # (n + 1,) int64
    keys: HostArray  # int64, ascending in each row
    values: HostArray
    residuals: HostArray  # what rounding took from each value of a mean


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Rows that never change, with as much of NumPy's interface as the algorithms use."""

    entries: Entries
    n_columns: int

    ndim = 2
    device = "cpu"

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        """Copy anything that SciPy can make a sparse matrix of. Repeated entries are added up."""
        from scipy.sparse import csr_array

        matrix = csr_array(matrix, dtype=np.float64, copy=True)
        matrix.check_format()
        n, d = matrix.shape
        keys = _reversed_bits(matrix.indices, d)
        by_key = csr_array((matrix.data, keys, matrix.indptr), shape=(n, _key_count(d)))
        by_key.sum_duplicates()
        by_key.eliminate_zeros()
        starts = by_key.indptr.astype(np.int64)
        entries = Entries(
            starts, by_key.indices.astype(np.int64), by_key.data, np.zeros(by_key.nnz)
        )
        return cls(entries, d)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the dense array."""
        return len(self), self.n_columns

    def __len__(self) -> int:
        return len(self.entries.starts) - 1

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return np

    def __array__(self, *args: Any, **kwargs: Any) -> HostArray:
        raise TypeError("This needs dense rows, but they are sparse.")

    def __getitem__(self, rows_and_all_columns: tuple[slice, slice]) -> "SparseRows":
        return self.take(np.arange(*rows_and_all_columns[0].indices(len(self))))

    def take(self, ids: HostArray, **_: Any) -> "SparseRows":
        """Copy some rows. ``numpy.take`` calls this."""
        starts, keys, values, residuals = self.entries
        counts = starts[ids + 1] - starts[ids]
        new_starts = np.append(0, np.cumsum(counts))
        places = np.arange(new_starts[-1]) + np.repeat(starts[ids] - new_starts[:-1], counts)
        entries = Entries(new_starts, keys[places], values[places], residuals[places])
        return SparseRows(entries, self.n_columns)

    def by_key(self) -> Any:
        """View the rows as SciPy's CSR array, with keys for columns."""
        from scipy.sparse import csr_array

        starts, keys, values, _ = self.entries
        return csr_array((values, keys, starts), shape=(len(self), _key_count(self.n_columns)))

    def by_column(self) -> Any:
        """Copy the rows to SciPy's CSR array, with each row's columns in order."""
        from scipy.sparse import csr_array

        starts, keys, values, _ = self.entries
        columns = _reversed_bits(keys, self.n_columns)
        return csr_array((values, columns, starts), shape=self.shape).sorted_indices()

    def squared_lengths(self) -> HostArray:
        """Return the ``halving_sum`` of each row's squares."""
        sums = np.empty(len(self))
        _sum_squares(self.entries, new_partial_sums(), sums)
        return sums

    def directions(self) -> tuple["SparseRows", HostArray]:
        """Return unit rows and their lengths, as ``metrics.directions`` does for dense ones."""
        largest = abs(self.by_key()).max(axis=1).toarray()
        scaled = self._divided(largest)
        length = np.sqrt(scaled.squared_lengths())
        return scaled._divided(length), largest * length

    def _divided(self, divisors: HostArray) -> "SparseRows":
        starts, keys, values, _ = self.entries
        values = values / np.repeat(np.where(divisors > 0, divisors, 1.0), np.diff(starts))
        return SparseRows(Entries(starts, keys, values, np.zeros(len(keys))), self.n_columns)


def _key_count(d: int) -> int:
    return 1 << (d - 1).bit_length()


def _reversed_bits(columns: HostArray, d: int) -> HostArray:
    """Return the keys of columns, or the columns of keys."""
    keys = np.zeros(len(columns), np.int64)
    for bit in range((d - 1).bit_length()):
        keys <<= 1
        keys |= (columns >> bit) & 1
    return keys


class PartialSums(NamedTuple):
    """A stack of the sums of whole subtrees, which wait for the terms to their right."""

    sums: HostArray
    #: The XOR of the keys on either side of each subtree's left edge. Its top bit is the height at
    #: which the subtree joins the one below it on the stack.
    gaps: HostArray


def new_partial_sums() -> PartialSums:
    """Return one thread's stack."""
    return PartialSums(np.empty(_KEY_BITS), np.empty(_KEY_BITS, np.int64))


@jitable
def push_term(stack: PartialSums, height: int, gap: int, term: float) -> int:
    """Add a term, given the XOR of its key with the last one; return the stack's new height."""
    while height > 1 and stack.gaps[height - 1] < gap:
        height -= 1
        stack.sums[height - 1] += stack.sums[height]
    stack.sums[height] = term
    stack.gaps[height] = gap
    return height + 1


@jitable
def total_of(stack: PartialSums, height: int) -> float:
    """Return the sum of all the terms that were pushed."""
    total = 0.0
    for level in range(height - 1, -1, -1):
        total += stack.sums[level]
    return total


@kernel
def _sum_squares(rows: Entries, stack: PartialSums, sums: HostArray) -> None:
    for i in range(len(sums)):
        height = 0
        last_key = 0
        for place in range(rows.starts[i], rows.starts[i + 1]):
            value = rows.values[place]
            height = push_term(stack, height, rows.keys[place] ^ last_key, value * value)
            last_key = rows.keys[place]
        sums[i] = total_of(stack, height)
