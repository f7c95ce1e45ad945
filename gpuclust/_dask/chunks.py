"""A Dask array or DataFrame, with the interface of ``Blocks``."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from gpuclust._backends.devices import ArrayOrigin
from gpuclust._backends.routing import LIGHT_JOB, Job, entry_point
from gpuclust._streaming.stream import Stream
from gpuclust._typing import Array, Device, HostArray
from gpuclust._validation import inputs
from gpuclust._validation.blocks import Blocks, Result

Delayed = Any


def as_dask_array(values: Any) -> Any:
    """Return a collection as a Dask array whose chunk sizes are known, which may take a pass."""
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if math.isnan(sum(values.shape)) else values


def in_a_tree(join: Callable[[Any, Any], Any], parts: list[Delayed]) -> Delayed:
    """Join neighbours, then neighbouring results, and so on."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=False)
        parts = [dask.delayed(join)(*pair) for pair in pairs] + parts[len(parts) // 2 * 2 :]
    return parts[0]


class Chunks:
    """Rows in chunks that span all the columns, none of them empty."""

    device_name = "dask"

    def __init__(self, X: Any, sample_weight: Any = None) -> None:
        array = as_dask_array(X) if inputs.is_dask(X) else _wrapped(X)
        inputs.check_shape(array.shape)
        self.sizes = tuple(size for size in array.chunks[0] if size)
        self.array = array.rechunk((self.sizes, -1))
        (self.n, self.d), self.origin = array.shape, ArrayOrigin.of(array._meta)
        self.starts = np.cumsum([0, *self.sizes[:-1]]).tolist()
        self.weight, self.largest = None, None
        if inputs.is_dask(sample_weight):
            self.weight = as_dask_array(sample_weight)
            if self.weight.shape != (self.n,):
                raise ValueError(
                    f"sample_weight must have shape ({self.n},), not {self.weight.shape}."
                )
        elif sample_weight is not None:
            self.weight = da.from_array(inputs.as_weights(sample_weight, self.n), (self.sizes,))

    def each(self, function: Callable[[Blocks], Any]) -> list[Delayed]:
        """Return a task for each chunk that calls a function on its blocks."""
        chunks = self.array.to_delayed().ravel()
        weights = [None] * len(chunks)
        if self.weight is not None:
            weights = self.weight.rechunk((self.sizes,)).to_delayed().tolist()
        call = dask.delayed(_on_blocks)
        # One node holds the function, and whatever it carries, for all the tasks.
        shared = dask.delayed(_Opaque(function), traverse=False)
        return [call(shared, *task) for task in zip(chunks, weights, self.starts, strict=True)]

    def fold(
        self,
        function: Callable[[Array, HostArray | None], Result],
        join: Callable[[Result, Result], Result],
        device: Device = "cpu",
        job: Job = LIGHT_JOB,
    ) -> Result:
        """Join, in a fixed tree, what a function makes of each block of weighted rows."""
        work = partial(Blocks.fold, function=function, join=join, device=device, job=job)
        return self._reduced(work, join)

    def summarised(self, stream: Stream, device: Device) -> Stream:
        """Summarise each chunk apart, and return their merger with a stream's rows so far."""
        stream = stream.finished()
        if stream.calibration:
            stream.calibrated(*stream.calibration.learnt(self.fold))
        empty = Stream(stream.summary.emptied(), stream.half_life, scaling=stream.scaling)
        fresh, self.largest = self._reduced(partial(_summarise, empty, device), _merge)
        return stream.merged(fresh, later=True) if stream.seen else fresh

    def map(
        self, function: Callable[[Array, int], Array], device: Device, job: Job, width: int = 0
    ) -> Any:
        """Return a lazy array of a label, or ``width`` numbers, for each row."""
        work = partial(Blocks.map, function=function, device=device, job=job)
        return self.lazy(self.each(work), np.float64 if width else np.int64, width)

    def lazy(self, parts: list[Delayed], dtype: Any, width: int = 0) -> Any:
        """Return the Dask array that has a part for each chunk."""
        tail = (width,) if width else ()
        meta = self.origin.receive(np.empty((0, *tail), dtype))
        pairs = zip(parts, self.sizes, strict=True)
        return da.concatenate([da.from_delayed(p, (n, *tail), dtype, meta) for p, n in pairs])

    def _reduced(
        self, work: Callable[[Blocks], Result], join: Callable[[Result, Result], Result]
    ) -> Result:
        parts = self.each(partial(_if_any_weight, work))
        result: Result | None = in_a_tree(partial(_join_any, join), parts).compute()
        if result is None:
            raise ValueError(inputs.NO_WEIGHT)
        return result


class _Opaque:
    """Keeps Dask from looking inside a function, and from calling it."""

    def __init__(self, function: Callable[[Blocks], Any]) -> None:
        self.function = function


def _wrapped(X: Any) -> Any:
    array = Blocks(X).source
    return da.from_array(array, ("auto", -1), name=False, asarray=False)


def _on_blocks(shared: _Opaque, chunk: Array, weight: Array | None, start: int) -> Any:
    return shared.function(Blocks(chunk, weight, start))


def _if_any_weight(work: Callable[[Blocks], Result], blocks: Blocks) -> Result | None:
    return work(blocks) if blocks.weight is None or blocks.weight.any() else None


def _join_any(join: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else join(a, b)


@entry_point
def _summarise(empty: Stream, device: Device, blocks: Blocks) -> tuple[Stream, Any]:
    return blocks.summarised(empty.copy(), device).finished().on_host(), blocks.largest


def _merge(a: tuple[Stream, Any], b: tuple[Stream, Any]) -> tuple[Stream, Any]:
    return a[0].merged(b[0], later=True), max(a[1], b[1])
