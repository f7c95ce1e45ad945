"""Feed a summary so that nothing depends on how the rows were batched.

Whatever happens to several rows together, be it calibration, a batch insertion or ageing,
happens at fixed positions counted from the start. Rows wait until their block is whole.

A stream that a model holds is never changed: an update makes a new one, so a failure loses
nothing. Copying the summary for each small batch would be expensive, so those wait in the backlog
until they are enough to repay one copy.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from gpuclust._backends.devices import on_device_of, to_device
from gpuclust._backends.transfer import clusters_to_host
from gpuclust._birch.batch_summary import BatchSummary
from gpuclust._birch.calibration import Calibration, Scaling
from gpuclust._birch.tree_summary import AssignmentLog, TreeSummary
from gpuclust._core.clusters import Clusters, from_rows, renumbered, subset
from gpuclust._streaming.backlog import Backlog, Batch
from gpuclust._streaming.windowed_hac import Window
from gpuclust._typing import Array, HostArray

Summary: TypeAlias = Window | TreeSummary | BatchSummary

#: The rows that a stream learns its scaling and threshold from.
FIRST_BLOCK = 4096
#: A subcluster is dropped when it weighs less than this share of an average new row.
FADED = 2.0**-6
_ROWS_TO_REPAY_A_COPY = 16  # for each subcluster


@dataclass
class Stream:
    """A summary, and the rows that are waiting to enter it."""

    summary: Summary
    half_life: float | None = None
    calibration: Calibration | None = None
    scaling: Scaling | None = None
    seen: int = 0  # rows in the summary
    mass: float = 0.0  # their weight when they came, counted only with a half-life
    #: Rows since the summary was last aged. Until it is again, new rows weigh more instead.
    lag: int = 0
    backlog: Backlog = Backlog()  # noqa: RUF009 (It is immutable.)

    def __getstate__(self) -> dict[str, Any]:
        """Keep rows that could be in the summary out of a pickle."""
        return vars(self.caught_up())

    @property
    def n_rows(self) -> int:
        """The rows accepted, whether they are in the summary or in the backlog."""
        return self.seen + self.backlog.n_rows

    def copy(self) -> "Stream":
        """Return a stream that may be fed without changing this one."""
        if isinstance(self.summary, BatchSummary):  # It replaces its arrays, and never writes them.
            return replace(self, summary=copy.copy(self.summary))
        return replace(self, summary=self.summary.copy())

    def on_host(self) -> "Stream":
        """Return the same stream with nothing left on a device."""
        summary = self.summary
        if isinstance(summary, BatchSummary):
            summary = replace(summary, held=clusters_to_host(summary.held))
        return replace(self, summary=summary, backlog=self.backlog.on_host())

    def extended(self, rows: Array, weight: HostArray | None) -> "Stream":
        """Return the stream after some more rows, in amortised time in proportion to them."""
        worth_a_copy = 0
        if not isinstance(self.summary, BatchSummary):
            worth_a_copy = _ROWS_TO_REPAY_A_COPY * self.summary.count + 256
        if self.backlog.n_rows + rows.shape[0] < max(worth_a_copy, self._next_block):
            return replace(self, backlog=self._backlog_with(rows, weight))
        twin = self.copy()
        twin.feed(rows, weight)
        return twin

    def feed(self, rows: Array, weight: HostArray | None, log: AssignmentLog | None = None) -> None:
        """Take rows whose weights are above 0, in place, and keep no view of them."""
        if self.backlog.n_rows + rows.shape[0] < self._next_block:
            self.backlog = self._backlog_with(rows, weight)
            return
        backlog, self.backlog = self.backlog, Backlog()
        if self._next_block == 1:  # No block spans two batches, so they need not be joined.
            for batch in (*backlog.batches(), (rows, weight)):
                self._enter(*batch, log)
            return
        rows, weight = backlog.joined((rows, weight))
        if self.calibration:
            self._calibrate(*_part(rows, weight, 0, FIRST_BLOCK))
        n = rows.shape[0]
        whole = n - n % self._block
        self._enter(*_part(rows, weight, 0, whole), log)
        if whole < n:
            self.backlog = self._backlog_with(*_part(rows, weight, whole, n))

    def caught_up(self) -> "Stream":
        """Return the same stream, with only an unfinished block in its backlog."""
        if self.backlog.n_rows < self._next_block:
            return self
        twin = replace(self.copy(), backlog=Backlog())
        for batch in self.backlog.batches():
            with on_device_of(batch[0]):
                twin.feed(*batch)
        return twin

    def finished(self) -> "Stream":
        """Return the stream as if it ended here, with no backlog: a copy, if it has one."""
        if self.backlog.n_rows == 0:
            return self
        twin = replace(self.copy(), backlog=Backlog())
        rows, weight = self.backlog.joined()
        with on_device_of(rows):
            if twin.calibration:
                twin._calibrate(rows, weight)
            twin._enter(rows, weight, None)
        return twin

    def subclusters(self) -> Clusters:
        """Return a finished stream's subclusters, on the host, as they weigh now."""
        return self.aged(self.summary.subclusters(), self.lag)

    def aged(self, clusters: Clusters, rows: int) -> Clusters:
        """Return what is left of some clusters after so many more rows, numbered as they were."""
        if self.half_life is None:
            return clusters
        factor = 2.0 ** (-rows / self.half_life)
        clusters = clusters._replace(weight=clusters.weight * factor, sse=clusters.sse * factor)
        lightest = FADED * self.mass / max(self.seen, 1)
        if rows <= self.ageing_period:  # Something must be left, even if the latest rows are light.
            lightest = min(lightest, clusters.weight.max(initial=0))
        return subset(clusters, np.flatnonzero(clusters.weight >= lightest))

    def merged(self, other: "Stream", later: bool = False) -> "Stream":
        """Return a stream of both streams' rows: side by side, or with the other's ``later``."""
        ours = self.finished().copy()
        theirs = other.finished()
        if not np.array_equal(np.array(ours.scaling), np.array(theirs.scaling)):
            raise ValueError(
                "These summaries were scaled differently, so they cannot be merged. Scale all the "
                "rows in one way first, and fit with scale=None."
            )
        if ours.half_life:
            ours.lag += theirs.seen if later else 0
            ours._age()
        if not isinstance(ours.summary, Window) and not isinstance(theirs.summary, Window):
            a, b = ours.summary.limits, theirs.summary.limits
            ours.summary.limits = a._replace(
                threshold=max(a.threshold, b.threshold),
                ward_threshold=max(a.ward_threshold, b.ward_threshold),
            )
        ours.summary.insert(renumbered(theirs.subclusters()))
        ours.seen += theirs.seen
        ours.mass += theirs.mass
        return ours

    def calibrated(self, scaling: Scaling | None, threshold: float | None) -> None:
        """Take what ``Calibration`` has learnt."""
        self.scaling, self.calibration = scaling, None
        if threshold is not None and not isinstance(self.summary, Window):
            self.summary.limits = self.summary.limits._replace(threshold=threshold)

    def _backlog_with(self, rows: Array, weight: HostArray | None) -> Backlog:
        if self.scaling:  # Rows that cannot be scaled are refused now, and not when they enter.
            self.scaling.applied(rows)
        return self.backlog.extended(rows, weight)

    def _calibrate(self, rows: Array, weight: HostArray | None) -> None:
        assert self.calibration is not None
        self.calibrated(*self.calibration.learnt(lambda function, _: function(rows, weight)))

    @property
    def ageing_period(self) -> int:
        """The rows between two ageings: about a half-life, unless that is very short."""
        if self.half_life is None:
            return 2**62
        rows = math.ceil(min(max(self.half_life, 256), 8 * self.half_life, 2**62))
        return rows - rows % min(self.summary.block, rows)

    @property
    def _block(self) -> int:
        return min(self.summary.block, self.ageing_period)

    @property
    def _next_block(self) -> int:
        """The fewest rows that can enter the summary."""
        return FIRST_BLOCK if self.calibration else self._block

    def _enter(self, rows: Array, weight: HostArray | None, log: AssignmentLog | None) -> None:
        start, n, period = 0, rows.shape[0], self.ageing_period
        while start < n:
            count = min(n - start, period - self.lag, n if self.summary.block == 1 else self._block)
            part, mass = _part(rows, weight, start, start + count)
            if self.half_life is not None:
                mass = np.ones(count) if mass is None else mass
                self.mass = float(np.cumsum(np.append(self.mass, mass))[-1])  # In a fixed order.
                mass = mass * np.exp2((self.lag + 1 + np.arange(count)) / self.half_life)
                self.lag += count
            part = self.scaling.applied(part) if self.scaling else part
            incoming = from_rows(part, None if mass is None else to_device(mass, part))
            if isinstance(self.summary, TreeSummary) and self.half_life is None:
                self.summary.insert(incoming, log)
            else:
                self.summary.insert(incoming)
            start += count
            self.seen += count
            if self.lag == period:
                self._age()

    def _age(self) -> None:
        left = self.subclusters()
        self.summary = self.summary.emptied()
        self.lag = 0
        if isinstance(self.summary, BatchSummary):
            self.summary.held = renumbered(left)
        else:
            self.summary.insert(left)


def _part(rows: Array, weight: HostArray | None, start: int, stop: int) -> Batch:
    return rows[start:stop, :], None if weight is None else weight[start:stop]
