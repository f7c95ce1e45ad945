"""Turn what users pass into float64 arrays on the working device, or say what is wrong."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat
import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.devices import from_dlpack, on_device_of, to_device
from gpuclust._backends.memory import require
from gpuclust._backends.routing import HOST_JOB, Job, select_device
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import is_sparse, namespace
from gpuclust._core.bits import are_bits
from gpuclust._core.clusters import LARGEST, SMALLEST
from gpuclust._core.distances import checked_distances
from gpuclust._core.errors import RowError as RowError
from gpuclust._core.linkages import Linkage
from gpuclust._core.metrics import Metric, directions
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._neighbors.by_metric import check_separation
from gpuclust._typing import Array, Device, HostArray
from gpuclust._validation import sparse
from gpuclust._validation.parameters import as_budget as as_budget
from gpuclust._validation.parameters import cluster_count as cluster_count
from gpuclust._validation.parameters import one_of as one_of
from gpuclust._validation.parameters import real_number as real_number
from gpuclust._validation.parameters import whole_number as whole_number

FEWEST_AS_FLOAT32 = 1 << 22  # values
MOST_ROWS = 2**31 - 1
NO_WEIGHT = "sample_weight is zero in every row: one weight must be non-zero."


def is_dask(values: Any) -> bool:
    """Say whether something is a Dask array, DataFrame or Series."""
    return hasattr(type(values), "__dask_graph__")


def as_array(values: Any, name: str = "X") -> Array:
    """Return a real array, of any dtype, in a library that a backend serves."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse, and dense data is required. Use {name}.toarray().")
    if is_dask(values):
        raise TypeError(
            f"{name} is a Dask collection, and this cannot be distributed. Birch, StreamingHAC, "
            f"FINCH and nearest_neighbors can be. If it fits in memory, pass {name}.compute()."
        )
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if isinstance(values, np.ndarray) or not array_api_compat.is_array_api_obj(values):
        array = np.asarray(values)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype.kind in "OUS":
            return _from_objects(array)
        if array.dtype.kind != "c":
            raise ValueError(f"{name} must hold numbers, not {array.dtype}.")
    array = from_dlpack(values)
    if namespace(array).isdtype(array.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    return array


def as_rows(values: Any, name: str = "X") -> Array:
    """Return a table of the right shape: an array, or the ``SparseRows`` of a sparse matrix."""
    if not sparse.is_sparse_matrix(values):
        array = values if is_sparse(values) else as_array(values, name)
        check_shape(array.shape, name)
        return array
    check_shape(values.shape, name)
    matrix = sparse.on_host(values, name)
    if matrix.shape[1] <= FEW_COLUMNS:  # So few take no more room dense, and then boxes prune.
        return matrix.toarray()
    return sparse.as_sparse_rows(matrix, name)


def as_pair_of_rows(X: Any, Y: Any, metric: Metric) -> tuple[Array, Array]:
    """Return two tables that will be compared, which are both sparse if either is."""
    queries = as_rows(X)
    targets = stored_alike(as_rows(Y, "Y"), queries, "Y")
    if is_sparse(targets):
        sparse.check_metric(targets, metric, "Y")
    return stored_alike(queries, targets), targets


def stored_alike(rows: Array, like: Array, name: str = "X") -> Array:
    """Return rows as sparse ones, if those that they will be compared with are."""
    return (
        sparse.as_sparse_rows(to_host(rows), name)
        if is_sparse(like) and not is_sparse(rows)
        else rows
    )


def _from_objects(array: HostArray) -> HostArray:
    """Convert to float64, with NaN for pandas's missing values, which ``float`` refuses."""
    if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        array = np.where(pandas.isna(array), np.nan, array)
    return array.astype(np.float64)


def as_graph(values: Any, name: str) -> Any:
    """Return a dense or sparse matrix of any library as SciPy's sparse array, on the host."""
    from scipy.sparse import coo_array, issparse

    if issparse(values):
        return coo_array(values)
    if hasattr(values, "tocoo"):  # CuPy's
        return coo_array(values.get())
    return coo_array(to_host(as_array(values, name)) != 0)


def check_shape(shape: tuple[int, ...], name: str = "X") -> None:
    """Refuse anything but a table with some rows and columns."""
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, with a row for each sample, but has shape {tuple(shape)}. "
            "Reshape your data: reshape(-1, 1) makes one column, and reshape(1, -1) one row."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} has 0 {what}(s) (shape={tuple(shape)}) while a minimum of 1 is required."
            )


def as_float64(array: Array) -> Array:
    """Return a C-ordered float64 array, which may be the caller's own and must not be changed."""
    if is_sparse(array):
        return array
    if isinstance(array, np.ndarray):
        # Read-only arrays are another type to numba, and would compile every kernel again.
        flags = array.flags
        return np.array(
            array, np.float64, order="C", copy=None if flags.writeable and flags.aligned else True
        )
    xp = namespace(array)
    if array_api_compat.is_cupy_array(array):
        with on_device_of(array):
            return xp.ascontiguousarray(array, xp.float64)
    flat = xp.reshape(xp.astype(array, xp.float64, copy=False), (-1,))
    return xp.reshape(flat, array.shape)


def check_values(rows: Array, name: str = "X", first_row: int = 0, whole: bool = True) -> float:
    """Refuse values that would spoil the arithmetic; return the largest magnitude.

    Only a ``whole`` data set can be too small: a block of a stream may happen to be.
    """
    xp = namespace(rows)
    largest = backend_of(rows).largest_magnitude(rows)
    if not math.isfinite(largest):
        row = first_row + _first_row_with(rows, lambda values: ~xp.isfinite(values))
        raise RowError(f"{name} contains NaN or infinity, first in row {{row}}.", row)
    if whole or largest > LARGEST:
        check_range(largest, name)
    return largest


def check_range(largest: float, name: str = "X") -> None:
    """Refuse data whose largest magnitude is too large or too small."""
    if largest > LARGEST or 0 < largest < SMALLEST:
        raise ValueError(
            f"The largest value in {name} is {largest:.3g}, outside the range {SMALLEST:g} to "
            f"{LARGEST:g} in which distances are exact. Rescale the data."
        )


def _first(mask: Array) -> int:
    return int(np.argmax(to_host(mask)))


def _first_row_with(rows: Array, test: Callable[[Array], Array]) -> int:
    """Return the first row in which a value passes a test, which zeros fail."""
    if is_sparse(rows):
        return sparse.row_of_entry(rows, test(rows.entries.values))
    return _first(namespace(rows).any(test(rows), axis=1))


@contextmanager
def working_rows(
    X: Any,
    device: Device,
    metric: Metric | None = None,
    against: int | None = None,
    name: str = "X",
    job: Job | None = None,
    takes_float32: bool = False,
) -> Iterator[Array]:
    """Yield checked rows on the device for a job: by default, a search ``against`` so many rows.

    They are float64, unless the job ``takes_float32`` and would be spared a large copy.
    """
    array = as_rows(X, name)
    n, d = array.shape
    if n > MOST_ROWS:
        raise ValueError(f"{name} has {n:,} rows, above the limit of {MOST_ROWS:,}.")
    if is_sparse(array):
        job = HOST_JOB
        if metric is not None:
            sparse.check_metric(array, metric, name)
    array = select_device(array, device, job or search_job(n, against, d, metric))
    with on_device_of(array):
        transforms = metric is not None and metric.transforms_rows
        if against is None:
            require_copies(array, 5.5 if transforms else 4, array)
        else:
            require_copies(array, 5 if transforms else 1, array)
        rows = array if takes_float32 and _stays_float32(array, metric) else as_float64(array)
        largest = check_values(rows, name, whole=against is None)
        if metric is not None and not against:  # The rows will be compared with each other.
            metric.check_gap(2 * largest or math.inf)
            check_separation(rows, metric)
        yield rows


def _stays_float32(array: Array, metric: Metric | None) -> bool:
    """Say whether kernels can read rows as they are, and that is worth compiling them again."""
    return (
        type(array) is np.ndarray
        and array.dtype == np.float32
        and array.flags.carray
        and array.size >= FEWEST_AS_FLOAT32
        and metric is not None
        and metric.name in ("euclidean", "sqeuclidean", "cosine")
    )


def search_job(n: int, against: int | None, d: int, metric: Metric | None = None) -> Job:
    """Return the job of searching for ``n`` rows among so many others, or among themselves."""
    if metric is not None and not metric.may_be_searchable:
        return HOST_JOB
    return Job(n, n if against is None else against, d, 2.0 if metric is None else metric.power)


def check_neighbor_count(
    k: Any, n: int, n_others: int | None, like: Array = None, in_memory: bool = True
) -> None:
    """Refuse to find ``k`` neighbours for ``n`` rows, among some others or among themselves."""
    if n_others is None and n < 2:
        raise ValueError("X must have at least 2 rows, for each to have a neighbour.")
    if k is not None:
        available = n - 1 if n_others is None else n_others
        if whole_number(k, "k") > available:
            raise ValueError(
                f"Cannot find {k} neighbours: each row has only {available} to choose from."
            )
        if in_memory:
            require(64 * n * int(k), None, f"Finding {k:,} neighbours of {n:,} rows", like)


def require_copies(rows: Array, copies: float, like: Array) -> None:
    """Refuse a job unless so many float64 copies of the rows fit on the device of ``like``."""
    if is_sparse(rows):  # They were sized as they were read.
        return
    n, d = rows.shape
    require(int(8 * n * (copies * d + 16)), None, f"Working on {n:,} rows of {d:,} columns", like)


def transformed(
    rows: Array, metric: Metric, name: str = "X", unit: bool = True, first_row: int = 0
) -> Array:
    """Return rows between which the search's distance is the metric's; see ``Metric.linear``."""
    if metric.n_bits and not are_bits(rows):
        raise RowError(
            f"In {name}, row {{row}} has a value other than 0 and 1, but here the "
            f"{metric.name} distance needs bits. Use {name} != 0, or one-hot encode categories.",
            first_row + _first_row_with(rows, lambda values: (values != 0) & (values != 1)),
        )
    rows = metric.linear(rows)
    if not metric.is_angular:
        return rows
    xp = namespace(rows)
    empty = np.diff(rows.entries.starts) == 0 if is_sparse(rows) else xp.all(rows == 0, axis=1)
    if to_host(xp.any(empty)):
        kind = "all zeros" if metric.name == "cosine" else "constant"
        row = first_row + _first(empty)
        raise RowError(
            f"In {name}, row {{row}} is {kind}, so it has no {metric.name} distance.", row
        )
    return directions(rows)[0] if unit else rows


def as_weights(
    sample_weight: Any, n: int, method: Linkage | None = None, some: bool = True
) -> HostArray | None:
    """Return a checked copy of the weights, on the host. By default, ``some`` must be above 0."""
    if sample_weight is None:
        return None
    weight = np.array(to_host(as_array(sample_weight, "sample_weight")), np.float64)
    if weight.ndim == 0:
        weight = np.full(n, weight)
    if weight.shape != (n,):
        raise ValueError(f"sample_weight must have shape ({n},), not {weight.shape}.")
    if (bad := ~((weight == 0) | ((weight >= 1e-30) & (weight <= 1e30)))).any():
        row = _first(bad)
        raise RowError(
            f"sample_weight must be 0, or from 1e-30 to 1e30, but is {weight[row]} in row {{row}}.",
            row,
        )
    if some and not weight.any():
        raise ValueError(NO_WEIGHT)
    if method is not None and method.name == "density" and (bad := weight % 1 != 0).any():
        row = _first(bad)
        raise RowError(
            f"The density linkage needs whole weights, but row {{row}} has {weight[row]}.", row
        )
    return weight


def weights_or_ones(sample_weight: Any, n: int, method: Linkage) -> HostArray:
    """Return checked weights, which by default are all 1."""
    weight = as_weights(sample_weight, n, method)
    return np.ones(n) if weight is None else weight


def weights_to_device(weight: HostArray | None, rows: Array) -> Array | None:
    """Move weights, if there are any, to the rows' device."""
    return None if weight is None else to_device(weight, rows)


def as_distances(values: Any, name: str) -> HostArray:
    """Return distances as float64 on the host, if none is NaN, infinite or truly negative."""
    distances: HostArray = as_float64(checked_distances(to_host(as_array(values, name)), name))
    return distances


def warn_if_few_distinct(n_clusters: int, distinct: int) -> None:
    """Warn when identical rows must land in different clusters."""
    if n_clusters > distinct:
        warnings.warn(
            f"n_clusters={n_clusters} is more than the {distinct} distinct rows, so identical "
            "rows are split between clusters.",
            stacklevel=3,
        )


def warn_if_distances(rows: Array) -> None:
    """Warn when rows look like a matrix of distances."""
    xp = namespace(rows)
    n, d = rows.shape
    if n != d or n <= 2 or is_sparse(rows):
        return
    rounding = 1e-5 * xp.max(rows)
    zero_diagonal = xp.all(xp.abs(xp.linalg.diagonal(rows)) < rounding)
    if to_host(zero_diagonal & xp.all(rows > -rounding)) and to_host(
        xp.all(xp.abs(rows - rows.T) < rounding)
    ):
        warnings.warn(
            "X is square and symmetric with a zero diagonal, but is being clustered as rows. If "
            "it holds distances, use AgglomerativeClustering(metric='precomputed'), or give "
            "linkage the condensed form.",
            stacklevel=3,
        )
