"""Metrics, as a transform of the rows in front of one search."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from gpuclust._core.arrays import is_sparse, namespace
from gpuclust._core.bits import BIT_METRICS, are_bits, jaccard_from_dice
from gpuclust._core.callables import between_tables, builtin_name, takes_tables
from gpuclust._core.clusters import halving_sum
from gpuclust._core.criteria import DICE, DISTANCE
from gpuclust._core.distances import checked_distances, condensed_form
from gpuclust._core.ranks import centred_ranks
from gpuclust._core.sphere import arcs, on_sphere
from gpuclust._typing import Array, HostArray

MetricLike: TypeAlias = str | Callable[..., Any]

_POWERS = {"cityblock": 1.0, "chebyshev": math.inf}
#: Metrics that are the Euclidean distance, or its square, between transformed rows.
EUCLIDEAN = (
    *("euclidean", "sqeuclidean", "cosine", "correlation"),
    *("spearman", "seuclidean", "mahalanobis"),
)
#: The other names that SciPy and scikit-learn know.
_OTHER_NAMES = {
    "chebyshev": ("chebychev", "cheby", "cheb", "ch", "infinity"),
    "cityblock": ("cblock", "cb", "c", "l1", "manhattan"),
    "correlation": ("co",),
    "cosine": ("cos",),
    "euclidean": ("euclid", "eu", "e", "l2"),
    "hamming": ("matching", "hamm", "ha", "h"),
    "jaccard": ("jacc", "ja", "j", "tanimoto"),
    "jensenshannon": ("js",),
    "mahalanobis": ("mahal", "mah"),
    "minkowski": ("pnorm", "mi", "m", "p"),
    "seuclidean": ("se", "s"),
    "sqeuclidean": ("sqeuclid", "sqe"),
}
_ALIASES = {alias: name for name, aliases in _OTHER_NAMES.items() for alias in aliases}
_MINKOWSKI = {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev"}
#: SciPy's other metrics for rows of truth values, which a mean is not.
_BOOLEAN = ("rogerstanimoto", "russellrao", "sokalsneath", "yule")
_FROM_SCIPY = ("braycurtis", "canberra", "jensenshannon", *BIT_METRICS, *_BOOLEAN)
_ONE_CALL = 10**7  # values that SciPy compares in one call, during which it does not see Ctrl-C
#: Powers of a difference stay within this many decades of 1, which leaves room for their sums.
_DECADES = 280
_SMALLEST_POWER = 1e-6  # The root multiplies the sum's rounding error by 1 / p.


@dataclass(frozen=True)
class Metric:
    """A metric, with what it has learnt from the rows."""

    name: MetricLike
    power: float = 2.0
    origin: Array | None = None  # (d,)
    whitener: Array | None = None  # (d,) factors, or a (d, d) matrix
    #: Under the ``BIT_METRICS``, the number of columns, once the rows are known to be 0 and 1.
    n_bits: int = 0

    @classmethod
    def named(cls, name: Any, p: float = 2.0) -> "Metric":
        """Return the metric for a name, an alias or a function; ``p`` is Minkowski's."""
        if callable(name):
            builtin = builtin_name(name)
            return cls(name) if builtin is None else cls.named(builtin)
        key = _ALIASES.get(str(name).lower(), str(name).lower())
        if key == "minkowski":
            if not p >= _SMALLEST_POWER:
                raise ValueError(
                    f"The Minkowski metric needs p above 0, from {_SMALLEST_POWER:g}, not {p!r}."
                )
            if p not in _MINKOWSKI:
                return cls(key, float(p))
            key = _MINKOWSKI[p]
        known = (*EUCLIDEAN, *_POWERS, "minkowski", "haversine", *_FROM_SCIPY, "precomputed")
        if key not in known:
            raise ValueError(
                f"Unknown metric {name!r}. Use a function or one of {', '.join(known)}."
            )
        return cls(key, _POWERS.get(key, 2.0))

    @property
    def is_searchable(self) -> bool:
        """Whether the shared search computes it; SciPy computes the others, on the host."""
        if self.n_bits:
            return True
        return not callable(self.name) and self.name not in (*_FROM_SCIPY, "precomputed")

    @property
    def may_be_searchable(self) -> bool:
        """Whether it is searchable, or will be if the rows turn out to be bits."""
        return self.is_searchable or self.is_for_bits

    @property
    def is_for_bits(self) -> bool:
        """Whether it is one of the ``BIT_METRICS``."""
        return isinstance(self.name, str) and self.name in BIT_METRICS

    @property
    def takes_truth_values(self) -> bool:
        """Whether it tells only 0 from other values, so that moving a column's 0 destroys it."""
        return self.name in ("dice", "jaccard", *_BOOLEAN)

    @property
    def restricts_values(self) -> bool:
        """Whether rows that are summarised under it must be bits, or angles, and left unscaled."""
        return self.is_for_bits or self.name == "haversine"

    @property
    def cost(self) -> int:
        """The criterion's cost that rises with it, between points that are ``weighed``."""
        return DICE if self.n_bits and self.name != "hamming" else DISTANCE

    @property
    def is_angular(self) -> bool:
        """Whether only the direction of a transformed row counts."""
        return self.name in ("cosine", "correlation", "spearman", "haversine")

    @property
    def is_squared(self) -> bool:
        """Whether it is a multiple of the squared Euclidean distance."""
        return self.name in ("sqeuclidean", "cosine", "correlation", "spearman")

    @property
    def is_root_of_d2(self) -> bool:
        """Whether a searchable metric is ``factor * d2 ** (1 / degree)``."""
        return self.name != "haversine" and not self.n_bits

    @property
    def transforms_rows(self) -> bool:
        """Whether it is computed between transformed copies of the rows."""
        return self.is_angular or self.name in ("seuclidean", "mahalanobis")

    def fitted(self, rows: Array, weight: Array | None = None) -> "Metric":
        """Fix the variances, or the covariance, from rows that weights may repeat.

        A metric for bits learns whether the rows are bits. SciPy computes it on other values.
        """
        if self.is_for_bits:
            return replace(self, n_bits=rows.shape[1] if are_bits(rows) else 0)
        if self.name not in ("seuclidean", "mahalanobis"):
            return self
        xp = namespace(rows)
        weight = xp.ones_like(rows[:, 0]) if weight is None else weight
        total, origin = halving_sum(weight), xp.asarray(rows[0, :], copy=True)
        centred = (rows - origin).T
        centred = centred - (halving_sum(centred * weight) / total)[:, None]
        freedom = xp.where(total > 1, total - 1, total)
        spread = xp.sqrt(halving_sum(centred * centred * weight) / freedom)
        # A constant column adds nothing to any distance between these rows.
        factors = xp.where(spread > 0, 1 / xp.where(spread > 0, spread, 1.0), 0.0)
        if self.name == "seuclidean":
            return replace(self, origin=origin, whitener=factors)
        centred = centred * factors[:, None]
        values, vectors = xp.linalg.eigh((centred * weight) @ centred.T / freedom)
        if not bool(xp.min(values) > 1e-13 * xp.max(values)):
            raise ValueError(
                "The Mahalanobis metric needs a covariance that can be inverted: more rows than "
                "columns, and no column that is constant or a combination of others."
            )
        return replace(self, origin=origin, whitener=factors[:, None] * vectors / xp.sqrt(values))

    def fitted_for(self, queries: Array, targets: Array) -> "Metric":
        """Return the metric for a search of some rows among others."""
        return self if self.is_for_bits and not are_bits(queries) else self.fitted(targets)

    def check_for_means(self, user: str) -> None:
        """Refuse a metric under which a mean of rows has no distance."""
        if self.name in _BOOLEAN:
            raise ValueError(
                f"{user} compares means of rows, which have no {self.name} distance. Use hamming, "
                "jaccard or dice, or else AgglomerativeClustering."
            )

    def for_means(self, n_columns: int) -> "Metric":
        """Return the metric between means. One for bits must then be given nothing else."""
        return replace(self, n_bits=n_columns) if self.is_for_bits else self

    def moved(self, move: Callable[[Array], Array]) -> "Metric":
        """Return the metric with what it has learnt moved to another device."""
        if self.whitener is None:
            return self
        return replace(self, origin=move(self.origin), whitener=move(self.whitener))

    def linear(self, rows: Array) -> Array:
        """Apply the part of the transform after which means are taken: all but ``directions``."""
        if self.name == "haversine":
            return on_sphere(rows)
        if self.name == "spearman":
            return centred_ranks(rows)
        if self.name == "minkowski":
            self._check_overflow(rows)
        if self.name == "correlation":
            rows = rows - rows[:, :1]
            return rows - (halving_sum(rows) / rows.shape[1])[:, None]
        if self.whitener is None:
            return rows
        rows = rows - self.origin
        return rows * self.whitener if self.whitener.ndim == 1 else rows @ self.whitener

    def _check_overflow(self, rows: Array) -> None:
        """Refuse rows whose Minkowski distance to other such rows could be infinite."""
        xp = namespace(rows)
        largest = float(xp.maximum(xp.max(rows), -xp.min(rows))) if rows.shape[0] else 0.0
        if largest == 0:
            return
        gap_decades = math.log10(2 * largest)
        if gap_decades * self.power > _DECADES:
            raise ValueError(
                f"Values up to {largest:.3g}, to the power p={self.power:g}, leave the range of "
                "float64. Rescale the data, or lower p."
            )
        if max(gap_decades, 0) + math.log10(rows.shape[1]) / self.power > _DECADES:
            raise ValueError(
                f"With p={self.power:g}, Minkowski distances in {rows.shape[1]} columns leave the "
                "range of float64. Raise p."
            )

    @property
    def resolution(self) -> float:
        """The least difference whose Minkowski power does not underflow; 0 for other metrics."""
        return 10.0 ** (-_DECADES / self.power) if self.name == "minkowski" else 0.0

    def check_gap(self, gap: float) -> None:
        """Refuse two distinct rows that differ by no more than ``gap`` in any column."""
        if gap < self.resolution:
            raise ValueError(
                f"Some rows differ by at most {gap:.3g}, which to the power p={self.power:g} "
                "leaves the range of float64. Rescale the data, lower p, or use chebyshev."
            )

    @property
    def degree(self) -> float:
        """See ``is_root_of_d2``."""
        return 1.0 if self.is_squared or math.isinf(self.power) else self.power

    @property
    def factor(self) -> float:
        """See ``is_root_of_d2``."""
        return 0.5 if self.is_angular else 1.0

    def report(self, costs: Array) -> Array:
        """Turn the search's costs into this metric's distances."""
        if self.name == "haversine":
            return arcs(costs)
        if self.name == "hamming":
            return costs / self.n_bits
        if self.n_bits:
            return jaccard_from_dice(costs) if self.name == "jaccard" else costs
        return rooted(costs, self.degree) * self.factor

    def between(self, x: HostArray, y: HostArray) -> HostArray:
        """Return SciPy's matrix of distances."""
        from scipy.spatial.distance import cdist

        if takes_tables(self.name):
            # Only a square matrix can show that the function gives similarities.
            self.condensed(y[:8])
            return checked_distances(between_tables(self.name, x, y), "the metric's result")
        distances = np.empty((len(x), len(y)))
        step = _ONE_CALL // max(y.size, 1) + 1
        for top in range(0, len(x), step):
            distances[top : top + step] = self.checked(cdist(x[top : top + step], y, self.name))
        return distances

    def condensed(self, rows: HostArray) -> HostArray:
        """Return the condensed distances under a metric that the search does not compute."""
        from scipy.spatial.distance import cdist, pdist

        if callable(self.name) and takes_tables(self.name):
            return condensed_form(np.asarray(self.name(rows)), "the metric's result")
        n = len(rows)
        if n * rows.size <= _ONE_CALL:
            return self.checked(pdist(rows, self.name))
        distances = np.empty(n * (n - 1) // 2)
        start = 0
        for row in range(n - 1):
            to_later = cdist(rows[row : row + 1], rows[row + 1 :], self.name)[0]
            distances[start : start + len(to_later)] = self.checked(to_later)
            start += len(to_later)
        return distances

    def checked(self, distances: HostArray) -> HostArray:
        """Return distances from SciPy, if they are all finite."""
        if not np.isfinite(distances).all():
            raise ValueError(f"The metric {self.name!r} is NaN or infinite for some pair of rows.")
        return distances


def rooted(d2: Array, degree: float) -> Array:
    """Return the ``degree``-th root."""
    if degree == 2:
        return namespace(d2).sqrt(d2)
    return d2 if degree == 1 else d2 ** (1 / degree)


def directions(rows: Array) -> tuple[Array, Array]:
    """Return unit rows and their lengths. A row of zeros stays as it is."""
    if is_sparse(rows):
        unit, lengths = rows.directions()
        return unit, lengths
    n, d = rows.shape
    if not isinstance(rows, np.ndarray):
        return _directions(rows)
    # A block at a time, so that the temporaries stay in cache and take no memory to speak of.
    unit, lengths = np.empty((n, d)), np.empty(n)
    step = max(1, 2**16 // max(d, 1))
    for start in range(0, n, step):
        block = slice(start, start + step)
        unit[block], lengths[block] = _directions(rows[block].astype(np.float64, copy=False))
    return unit, lengths


def _directions(rows: Array) -> tuple[Array, Array]:
    xp = namespace(rows)
    # Dividing by the largest value first gives multiples of one row the very same direction.
    largest = xp.maximum(xp.max(rows, axis=1), -xp.min(rows, axis=1))
    rows = rows / xp.where(largest > 0, largest, 1.0)[:, None]
    length = xp.sqrt(halving_sum(rows * rows))
    rows /= xp.where(length > 0, length, 1.0)[:, None]
    return rows, largest * length
