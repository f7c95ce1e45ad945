"""Turn SciPy's and CuPy's sparse matrices into rows, or into the edges of a graph."""

from typing import Any

import numpy as np

from gpuclust._backends.memory import require
from gpuclust._core.bits import BIT_METRICS, are_bits
from gpuclust._core.dendrogram import Merges
from gpuclust._core.distances import ASYMMETRY, checked_distances, rounding_error
from gpuclust._core.errors import RowError
from gpuclust._core.metrics import Metric
from gpuclust._core.sparse import SparseRows
from gpuclust._typing import Array, HostArray

_SPARSE_METRICS = ("euclidean", "sqeuclidean", "cosine")
_BYTES_AN_ENTRY = 160  # over the copies that a job makes
_BYTES_A_COLUMN = 48  # in the inverted indexes


def is_sparse_matrix(values: Any) -> bool:
    """Say whether something is a sparse matrix of SciPy's or CuPy's."""
    return hasattr(type(values), "tocoo")


def on_host(matrix: Any, name: str) -> Any:
    """Return a real sparse matrix as SciPy's."""
    from scipy.sparse import issparse

    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    return matrix if issparse(matrix) else matrix.get()


def as_sparse_rows(matrix: Any, name: str) -> SparseRows:
    """Return the rows of a sparse or dense matrix on the host, if a job on them can fit."""
    n, d = matrix.shape
    entries = matrix.nnz if is_sparse_matrix(matrix) else int(np.count_nonzero(matrix))
    needed = _BYTES_AN_ENTRY * (entries + n) + _BYTES_A_COLUMN * d
    require(needed, None, f"Working on {name}, with {entries:,} entries in {d:,} columns,")
    return SparseRows.of(matrix)


def serves(metric: Metric, values: Array) -> bool:
    """Say whether sparse rows that hold these values can use a metric."""
    return metric.name in _SPARSE_METRICS or (metric.is_for_bits and are_bits(values))


def check_metric(rows: Array, metric: Metric, name: str) -> None:
    """Refuse a metric that would make sparse rows dense, or that the sparse search lacks."""
    if not serves(metric, rows):
        raise ValueError(
            f"{name} is sparse, so it cannot use the metric {metric.name!r}. Sparse rows take "
            f"{', '.join(_SPARSE_METRICS)}; and if every value is 0 or 1, "
            f"{', '.join(BIT_METRICS)}. Other metrics need {name}.toarray()."
        )


def row_of_entry(rows: SparseRows, is_wanted: HostArray) -> int:
    """Return the first row that has one of some entries."""
    return int(np.searchsorted(rows.entries.starts, is_wanted.argmax(), side="right")) - 1


def stored_distances(matrix: Any, name: str) -> tuple[HostArray, HostArray, HostArray]:
    """Return the row, column and checked value of each stored entry. A stored 0 is a distance."""
    entries = on_host(matrix, name).tocoo()
    rows = entries.row.astype(np.int64)
    columns = entries.col.astype(np.int64)
    try:
        distances = checked_distances(entries.data[:, None], name)[:, 0]
    except RowError as error:
        raise RowError(error.template, int(rows[error.row])) from None
    return rows, columns, distances


def as_edges(matrix: Any, name: str) -> Merges:
    """Return each pair that is stored, in either triangle, once and with its lower row first."""
    n = matrix.shape[0]
    if matrix.shape != (n, n) or n == 0:
        raise ValueError(f"Distances in {name} must be square, not of shape {matrix.shape}.")
    rows, columns, distances = stored_distances(matrix, name)
    tolerance = rounding_error(distances)
    distances = distances.astype(np.float64)
    is_loop = rows == columns
    far_from_self = is_loop & (distances > max(tolerance, 0.01 * distances.max(initial=0)))
    if far_from_self.any():
        raise RowError(
            f"In {name}, row {{row}} is at a distance of {distances[far_from_self][0]:g} from "
            "itself, but the diagonal must be 0. Sparse similarities must be made distances.",
            int(rows[far_from_self][0]),
        )
    pairs = (np.minimum(rows, columns) * n + np.maximum(rows, columns))[~is_loop]
    distances = distances[~is_loop]
    order = np.lexsort((rows[~is_loop], pairs))
    pairs = pairs[order]
    distances = distances[order]
    is_repeat = np.diff(pairs, prepend=-1) == 0
    differs = is_repeat & (
        np.abs(np.diff(distances, prepend=0)) > tolerance + ASYMMETRY * distances
    )
    if differs.any():
        place = int(differs.argmax())
        raise RowError(
            f"Distances must be symmetric where both are stored, but row {{row}} of {name} has "
            f"{distances[place - 1]:g} where its column has {distances[place]:g}.",
            int(pairs[place] // n),
        )
    return Merges(pairs // n, pairs % n, distances).at(~is_repeat)


def nearest_stored(matrix: Any, name: str) -> tuple[HostArray, HostArray]:
    """Return the column and value of each row's least stored distance, or -1 and infinity."""
    rows, columns, distances = stored_distances(matrix, name)
    order = np.lexsort((columns, distances, rows))
    least = order[np.diff(rows[order], prepend=-1) > 0]
    nearest = np.full(matrix.shape[0], -1)
    nearest[rows[least]] = columns[least]
    distance = np.full(matrix.shape[0], np.inf)
    distance[rows[least]] = distances[least]
    return nearest, distance
