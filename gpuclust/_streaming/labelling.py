"""Label rows by their nearest subcluster or refined centre, and score them by the distance."""

from collections.abc import Callable
from functools import partial

from gpuclust._backends import backend_of
from gpuclust._backends.devices import PerDevice, to_device
from gpuclust._backends.routing import HOST_JOB, Job
from gpuclust._birch.calibration import Scaling
from gpuclust._birch.cf_tree import leaf_order
from gpuclust._birch.tree_summary import AssignmentLog, TreeSummary
from gpuclust._core.arrays import gather, namespace
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.cuts import OUTLIER
from gpuclust._core.metrics import Metric
from gpuclust._neighbors.by_metric import NearestUnder, as_points
from gpuclust._neighbors.nearest import NearestPoints
from gpuclust._streaming.global_clustering import fitted_to_subclusters
from gpuclust._streaming.stream import Summary
from gpuclust._typing import Array, HostArray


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
        self._searches = PerDevice(partial(_search_on, centres))

    def job(self, n_rows: int) -> Job:
        """Return what it takes to label some rows, for choosing a device."""
        return Job(n_rows, *self.centres.shape)

    def scaled(self, rows: Array) -> Array:
        """Return rows in the centres' space."""
        return rows if self.scaling is None else self.scaling.applied(rows)

    def label(self, rows: Array, _: int = 0) -> Array:
        """Return the label of each row's nearest centre."""
        nearest = self._searches.like(rows).ids(self.scaled(rows))
        return nearest if self.labels is None else gather(to_device(self.labels, rows), nearest)

    def guided(
        self, log: AssignmentLog | None, summary: Summary, n: int
    ) -> Callable[[Array, int], Array]:
        """Return a function like ``label`` for the ``n`` rows that were logged entering a tree."""
        m = len(self.centres)
        if not (log and log.events and isinstance(summary, TreeSummary)):
            return self.label
        if m > n / 16:  # Guesses would not repay the distances between all the centres.
            return self.label
        guesses = log.ends(leaf_order(summary.tree))

        def label(rows: Array, start: int) -> Array:
            near = to_device(guesses[start : start + rows.shape[0]], rows)
            return self._searches.like(rows).ids(self.scaled(rows), near)

        return label

    def distances(self, rows: Array, _: int = 0) -> Array:
        """Return the distance from each row to each centre."""
        centres = to_device(self.centres, rows)
        return backend_of(rows).distances(self.scaled(rows), centres, 2.0, 2.0)


class ScreenedLabeller(Labeller):
    """Gives -1 to the rows that another labeller does, and the nearest centre to the others."""

    def __init__(self, screen: Labeller, centres: HostArray) -> None:
        super().__init__(screen.scaling, centres)
        self.screen = screen

    def label(self, rows: Array, _: int = 0) -> Array:
        """Return each row's nearest centre, or -1."""
        is_outlier = self.screen.label(rows) == OUTLIER
        return namespace(rows).where(is_outlier, OUTLIER, super().label(rows))


class Scorer:
    """Scores rows by their distance to the nearest subcluster, under the global step's metric."""

    def __init__(self, scaling: Scaling | None, subclusters: Clusters, metric: Metric) -> None:
        self.scaling = scaling
        self.centres = subclusters.mean
        self.metric = fitted_to_subclusters(metric, subclusters)
        self._searches = PerDevice(partial(_search_under, self.metric, self.centres))

    def job(self, n_rows: int) -> Job:
        """Return what it takes to score some rows, for choosing a device."""
        m, d = self.centres.shape
        return Job(n_rows, m, d, self.metric.power) if self.metric.is_searchable else HOST_JOB

    def score(self, rows: Array, _: int = 0) -> Array:
        """Return, as a column, minus each row's distance."""
        search = self._searches.like(rows)
        metric = search.metric
        rows = rows if self.scaling is None else self.scaling.applied(rows)
        _, costs = search.costs(as_points(from_rows(metric.linear(rows)), metric))
        return 0.0 - (metric.report(costs) if metric.is_searchable else costs)[:, None]


def _search_under(metric: Metric, centres: HostArray, like: Array) -> NearestUnder:
    metric = metric.moved(lambda array: to_device(array, like))
    points = from_rows(metric.linear(to_device(centres, like)))
    return NearestUnder(as_points(points, metric), metric)


def _search_on(centres: HostArray, like: Array) -> NearestPoints:
    return NearestPoints(from_rows(to_device(centres, like)))
