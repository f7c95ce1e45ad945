"""Read rows a block at a time, so that they need not fit in memory, nor on the GPU."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

import array_api_compat
import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.devices import ArrayOrigin, device_name, on_device_of, to_device
from gpuclust._backends.memory import require
from gpuclust._backends.routing import HOST_JOB, LIGHT_JOB, Job, entry_point, select_device
from gpuclust._birch.tree_summary import AssignmentLog
from gpuclust._core.arrays import gather, namespace
from gpuclust._streaming.stream import Stream
from gpuclust._typing import Array, Device, HostArray
from gpuclust._validation import inputs
from gpuclust._validation.sparse import is_sparse_matrix, on_host

Result = TypeVar("Result")

#: Values in a block.
BLOCK = 1 << 22


class Blocks:
    """An array, a sparse matrix, or anything with a shape that slices as HDF5 and Zarr do."""

    def __init__(self, X: Any, sample_weight: Any = None, first_row: int = 0) -> None:
        if hasattr(X, "tocsr"):
            inputs.check_shape(X.shape)
            self.source = X.tocsr()
        else:
            self.source = X if _is_stored(X) else inputs.as_array(X)
        inputs.check_shape(self.source.shape)
        self.n, self.d = self.source.shape
        self.step, self.origin, self.first_row = (
            max(1, BLOCK // self.d),
            ArrayOrigin.of(X),
            first_row,
        )
        self.weight = inputs.as_weights(sample_weight, self.n, some=False)
        #: The largest magnitude. The first pass over the rows checks them, and sets this.
        self.largest: float | None = None
        self.device_name = "cpu"  # of the last block that was read
        self._stays_sparse = False

    def keep_sparse(self) -> None:
        """Read a sparse matrix as ``SparseRows``, all at once, and not in dense blocks."""
        if is_sparse_matrix(self.source):
            self.source = on_host(self.source, "X")
            self._stays_sparse = True
            self.step = self.n

    def read(
        self, device: Device, job: Job = LIGHT_JOB, multiple: int = 1
    ) -> Iterator[tuple[slice, Array]]:
        """Yield each block's place, and its rows as float64, in a ``multiple`` of so many rows."""
        largest = 0.0
        step = max(multiple, self.step - self.step % multiple)
        for start in range(0, self.n, step):
            span = slice(start, min(start + step, self.n))
            with on_device_of(self.source):
                block = self.source[span, :]
            if self._stays_sparse:
                block = select_device(inputs.as_rows(block), device, HOST_JOB)
            else:
                block = inputs.as_array(block.toarray() if hasattr(block, "toarray") else block)
                block = select_device(block, device, job)
            self.device_name = device_name(block)
            with on_device_of(block):
                rows = inputs.as_float64(block)
                if self.largest is None:
                    size = inputs.check_values(rows, "X", self.first_row + start, whole=False)
                    largest = max(largest, size)
                yield span, rows
            progress.advance(span.stop - span.start)
        self.largest = self.largest or largest

    def sample(self, most: int) -> tuple[HostArray, HostArray]:
        """Return the ascending numbers of a repeatable random sample of rows, and those rows."""
        ids = np.sort(np.random.default_rng(0).choice(self.n, min(most, self.n), replace=False))
        parts = [
            gather(rows, ids[(span.start <= ids) & (ids < span.stop)] - span.start)
            for span, rows in self.read("cpu")
        ]
        return ids, parts[0] if len(parts) == 1 else np.concatenate(parts)

    def with_weight(self, span: slice, rows: Array) -> Iterator[tuple[Array, HostArray | None]]:
        """Yield the rows of a block that have any weight, if some do, with those weights."""
        if self.weight is None or self.weight[span].all():
            yield rows, None if self.weight is None else self.weight[span]
        elif len(present := np.flatnonzero(self.weight[span])):
            yield gather(rows, to_device(present, rows)), self.weight[span][present]

    def summarised(
        self, stream: Stream, device: Device, log: AssignmentLog | None = None
    ) -> Stream:
        """Feed the rows to a stream, in place, and return it."""
        # Whole blocks of the summary's own size enter it without a copy.
        for block in self.read(device, stream.summary.job(self.n), stream.summary.block):
            for rows, weight in self.with_weight(*block):
                stream.feed(rows, weight, log)
        return stream

    @entry_point
    def fold(
        self,
        function: Callable[[Array, HostArray | None], Result],
        join: Callable[[Result, Result], Result],
        device: Device = "cpu",
        job: Job = LIGHT_JOB,
    ) -> Result:
        """Join, in order, what a function makes of each block of weighted rows."""
        parts = (part for block in self.read(device, job) for part in self.with_weight(*block))
        return reduce(join, (function(*part) for part in parts))

    @entry_point
    def map(
        self, function: Callable[[Array, int], Array], device: Device, job: Job, width: int = 0
    ) -> Array:
        """Return a label, or ``width`` numbers, for each row, in the caller's library.

        The function takes a block and the number of its first row.
        """
        require(16 * self.n * max(width, 1), None, f"The result for {self.n:,} rows")
        parts = [
            self.origin.receive(function(rows, self.first_row + span.start))
            for span, rows in self.read(device, job)
        ]
        with on_device_of(parts[0]):
            return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)


def _is_stored(X: Any) -> bool:
    if isinstance(X, np.ndarray) or array_api_compat.is_array_api_obj(X) or inputs.is_dask(X):
        return False
    return hasattr(X, "dtype") and hasattr(X, "shape") and hasattr(X, "__getitem__")
