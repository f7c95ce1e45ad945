"""``ClusterFeatures`` and ``merge_costs``."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.devices import ArrayOrigin, clusters_to_device, on_device_of, to_device
from gpuclust._backends.memory import require
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, full, namespace
from gpuclust._core.clusters import Clusters, concatenate, from_rows, subset
from gpuclust._core.linkages import LINKAGES, linkage_named
from gpuclust._linkage.agglomerate import centres_for
from gpuclust._neighbors.groups import merged_by_label
from gpuclust._neighbors.search import cost_matrix
from gpuclust._typing import Array
from gpuclust._validation import inputs


@dataclass(frozen=True, eq=False)
class ClusterFeatures:
    """Summaries of clusters, from which every criterion on means can be computed exactly.

    Parameters
    ----------
    count : array of shape (k,)
        Each cluster's number of rows, or total weight.
    mean : array of shape (k, d)
    sse : array of shape (k,)
        The sum of squared distances from the mean.

    Examples
    --------
    >>> features = ClusterFeatures.from_rows([[0.0], [2.0], [9.0]], labels=[0, 0, 1])
    >>> features.mean[:, 0], features.radius
    (array([1., 9.]), array([1., 0.]))
    >>> features[0].merge(features[1]).count
    array([3.])
    """

    count: Array
    mean: Array
    sse: Array
    _exact: Clusters = field(default=None, repr=False, kw_only=True)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        """Check arrays that a user gave, and hold copies of them."""
        if self._exact is not None:
            return
        with inputs.working_rows(self.mean, "auto", against=0, name="mean") as mean:
            k = mean.shape[0]
            count, sse = (
                np.array(to_host(inputs.as_array(v)), float) for v in (self.count, self.sse)
            )
            if count.shape != (k,) or sse.shape != (k,):
                raise ValueError(f"count and sse must have shape ({k},), to match mean.")
            if not (np.isfinite(count + sse) & (count > 0) & (sse >= 0)).all():
                raise ValueError("Each count must be finite and above 0, and each sse at least 0.")
            clusters = from_rows(mean, to_device(count, mean))._replace(sse=to_device(sse, mean))
            vars(self).update(
                vars(features_of(subset(clusters, clusters.first_row), ArrayOrigin.of(self.mean)))
            )

    @classmethod
    def from_rows(
        cls, X: Any, labels: Any = None, *, sample_weight: Any = None
    ) -> "ClusterFeatures":
        """Summarise the rows of each label, in sorted order of label; by default, each row."""
        with inputs.working_rows(inputs.as_array(X), "auto", against=0) as rows:
            n = rows.shape[0]
            weight = inputs.as_weights(sample_weight, n)
            names = np.arange(n) if labels is None else as_labels(labels, n)
            present = np.arange(n) if weight is None else np.flatnonzero(weight)
            _, leaders, names = np.unique(names[present], return_index=True, return_inverse=True)
            clusters = from_rows(rows, inputs.weights_to_device(weight, rows))
            if len(present) < n:
                clusters = subset(clusters, to_device(present, rows))
            merged = merged_by_label(clusters, to_device(names, rows), to_device(leaders, rows))
            return features_of(merged, ArrayOrigin.of(X))

    def merge(self, other: "ClusterFeatures") -> "ClusterFeatures":
        """Merge each cluster with the one at the same place in ``other``."""
        ours = self._exact
        if ours.mean.shape != other._exact.mean.shape:
            raise ValueError(
                f"Cannot merge features of shapes {self.mean.shape} and {other.mean.shape}."
            )
        with on_device_of(ours.mean):
            k, both = len(self), concatenate(ours, clusters_to_device(other._exact, ours.mean))
            left = arange(k, ours.mean)
            both = backend_of(left).merge(both, left, left + k, full(k, True, left))
            return features_of(subset(both, left), ArrayOrigin.of(self.mean))

    def __len__(self) -> int:
        """Return the number of clusters."""
        return int(self.count.shape[0])

    def __getitem__(self, places: Any) -> "ClusterFeatures":
        """Return the clusters at an index, a slice, some indices or a mask."""
        if not isinstance(places, slice):
            places = to_host(inputs.as_array(places))
        ids = to_device(np.atleast_1d(np.arange(len(self))[places]), self._exact.mean)
        with on_device_of(ids):
            return features_of(subset(self._exact, ids), ArrayOrigin.of(self.mean))

    @property
    def radius(self) -> Array:
        """The root mean squared distance from the mean."""
        with on_device_of(self.sse):
            return namespace(self.sse).sqrt(self.sse / self.count)

    @property
    def variance(self) -> Array:
        """``sse / (count - 1)``, and 0 for a single row."""
        with on_device_of(self.sse):
            xp, several = namespace(self.sse), self.count > 1
            return xp.where(several, self.sse / xp.where(several, self.count - 1, 1.0), 0.0)

    @property
    def diameter(self) -> Array:
        """The root mean squared distance between two different members."""
        with on_device_of(self.sse):
            return namespace(self.sse).sqrt(2 * self.variance)


def features_of(clusters: Clusters, origin: ArrayOrigin) -> ClusterFeatures:
    """Return clusters in their public form."""
    shown = (origin.receive(part) for part in (clusters.weight, clusters.mean, clusters.sse))
    return ClusterFeatures(*shown, _exact=clusters)


def as_labels(labels: Any, n: int | None = None) -> Any:
    """Return labels of any kind as a 1-D host array."""
    names = (
        np.asarray(labels)
        if ArrayOrigin.of(labels).sample is None
        else to_host(inputs.as_array(labels))
    )
    if names.ndim != 1 or n not in (None, len(names)):
        raise ValueError(f"Labels must have shape ({n or 'n'},), not {names.shape}.")
    return names


def merge_costs(a: Any, b: Any = None, *, linkage: str = "ward") -> Array:
    """Return the cost of merging each cluster of ``a`` with each of ``b``.

    Parameters
    ----------
    a, b : ClusterFeatures, or arrays of rows
        ``b`` is ``a`` by default.
    linkage : str
        ``ward``, ``centroid``, ``median``, ``inter``, ``intra``, ``density`` or ``linear_sum``.
        These are costs, not heights: Ward's is the rise in the sum of squares, and that of
        ``centroid`` and ``median`` is the squared distance.

    Examples
    --------
    >>> merge_costs([[0.0], [2.0]])
    array([[0., 2.],
           [2., 0.]])
    """
    method = linkage_named(linkage, tuple(name for name, how in LINKAGES.items() if how.on_means))
    ours = a if isinstance(a, ClusterFeatures) else ClusterFeatures.from_rows(a)
    theirs = (
        ours if b is None else b if isinstance(b, ClusterFeatures) else ClusterFeatures.from_rows(b)
    )
    if ours.mean.shape[1] != theirs.mean.shape[1]:
        raise ValueError(f"a has {ours.mean.shape[1]} columns, but b has {theirs.mean.shape[1]}.")
    like = ours._exact.mean
    with on_device_of(like):
        require(16 * len(ours) * len(theirs), None, "This matrix of costs", like)
        for side in (ours, theirs):
            inputs.as_weights(side.count, len(side), method)
        left, right = (
            centres_for(clusters_to_device(side._exact, like), method) for side in (ours, theirs)
        )
        return ArrayOrigin.of(ours.mean).receive(cost_matrix(left, right, method.criterion))
