"""Rows that a stream has accepted, and that have yet to enter its summary."""

from typing import NamedTuple, TypeAlias

import numpy as np

from gpuclust._backends.devices import on_device_of, to_device
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import namespace
from gpuclust._typing import Array, HostArray

#: Rows, and their weights on the host if they have any.
Batch: TypeAlias = tuple[Array, HostArray | None]

_RUN = 128  # rows


class Backlog(NamedTuple):
    """An immutable queue of batches. Small ones are joined into runs, so adding stays cheap."""

    runs: tuple[Batch, ...] = ()
    recent: tuple[Batch, ...] = ()
    n_rows: int = 0

    def extended(self, rows: Array, weight: HostArray | None) -> "Backlog":
        """Return the backlog with a copy of some rows at its end."""
        rows = namespace(rows).asarray(rows, copy=True)
        weight = None if weight is None else weight.copy()
        recent = (*self.recent, (rows, weight))
        n_rows = self.n_rows + rows.shape[0]
        if len(recent) < _RUN and rows.shape[0] < _RUN:
            return Backlog(self.runs, recent, n_rows)
        return Backlog((*self.runs, _joined(recent)), (), n_rows)

    def batches(self) -> tuple[Batch, ...]:
        """Return all the rows in a few batches, with little copying."""
        return (*self.runs, _joined(self.recent)) if self.recent else self.runs

    def on_host(self) -> "Backlog":
        """Return the backlog with its rows on the host."""
        runs, recent = (
            tuple((to_host(rows), weight) for rows, weight in batches)
            for batches in (self.runs, self.recent)
        )
        return Backlog(runs, recent, self.n_rows)

    def joined(self, *later: Batch) -> Batch:
        """Return all the rows as one batch, followed by any ``later`` ones."""
        return _joined((*self.runs, *self.recent, *later))


def _joined(batches: tuple[Batch, ...]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    like = batches[-1][0]
    with on_device_of(like):
        rows = namespace(like).concat([to_device(rows, like) for rows, _ in batches])
    if all(weight is None for _, weight in batches):
        return rows, None
    weights = [np.ones(part.shape[0]) if weight is None else weight for part, weight in batches]
    return rows, np.concatenate(weights)
