"""Give rows the label of their nearest subcluster, or of their nearest refined centre."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuclust._algorithms.summaries.cftree import leaf_order
from gpuclust._algorithms.summaries.scaling import Scaling
from gpuclust._algorithms.summaries.stream import Summary
from gpuclust._algorithms.summaries.tree import Trail, TreeSummary
from gpuclust._backends import backend_of
from gpuclust._backends.cpu.landmarks import Landmarks
from gpuclust._backends.devices import PerDevice, moved_beside
from gpuclust._backends.routing import Job
from gpuclust._model.arrays import gather
from gpuclust._model.clusters import of_rows
from gpuclust._search.neighbors import NearestPoints, nearest_from
from gpuclust._typing import Array, HostArray

_ALL_IN_REACH = 112  # centres, which can all be scanned from any guess
_MOST_LANDMARKS = 16384  # Their table grows with the square.


class Labeller:
    """All that is needed to label rows, and so all that is sent to a worker.

    The centres are indexed once, for all the blocks of rows that it labels.
    """

    def __init__(
        self, scaling: Scaling | None, centres: HostArray, labels: HostArray | None = None
    ) -> None:
        self.scaling = scaling
        self.centres = centres
        self.labels = labels  # of the centres; by default, their positions
        self._searches = PerDevice(partial(_search_beside, centres))

    def job(self, n_rows: int) -> Job:
        """Return what it takes to label some rows, for choosing a device."""
        return Job(n_rows, *self.centres.shape)

    def scaled(self, rows: Array) -> Array:
        """Return rows in the centres' space."""
        return rows if self.scaling is None else self.scaling.applied(rows)

    def label(self, rows: Array, _: int = 0) -> Array:
        """Return the label of each row's nearest centre."""
        rows, n, m = self.scaled(rows), rows.shape[0], len(self.centres)
        if backend_of(rows).ON_HOST and m <= _ALL_IN_REACH <= n:
            nearest = nearest_from(rows, np.zeros(n, np.int64), Landmarks(self.centres))
        else:
            nearest = self._searches.beside(rows)(of_rows(rows))[0]
        return nearest if self.labels is None else gather(moved_beside(self.labels, rows), nearest)

    def guided(
        self, trail: Trail | None, summary: Summary, n: int
    ) -> Callable[[Array, int], Array]:
        """Return a function like ``label`` for the ``n`` rows that left a trail through a tree."""
        m = len(self.centres)
        if not (trail and trail.events and isinstance(summary, TreeSummary)):
            return self.label
        if m > min(n / 16, _MOST_LANDMARKS):
            return self.label
        guesses, landmarks = trail.ends(leaf_order(summary.tree)), Landmarks(self.centres)

        def label(rows: Array, start: int) -> Array:
            if not backend_of(rows).ON_HOST:
                return self.label(rows)
            return nearest_from(self.scaled(rows), guesses[start : start + len(rows)], landmarks)

        return label

    def distances(self, rows: Array, _: int = 0) -> Array:
        """Return the distance from each row to each centre."""
        centres = moved_beside(self.centres, rows)
        return backend_of(rows).distances(self.scaled(rows), centres, 2.0, 2.0)


def _search_beside(centres: HostArray, like: Array) -> NearestPoints:
    return NearestPoints(of_rows(moved_beside(centres, like)))
