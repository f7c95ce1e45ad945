"""The linkages by name: each one's criterion, and the height that it reports."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust._core.criteria import COMPLETE, DENSITY, INTER, INTRA, MIDPOINT, SUM, WARD, Criterion
from gpuclust._core.dendrogram import Merges, in_greedy_order
from gpuclust._core.metrics import EUCLIDEAN, Metric
from gpuclust._typing import HostArray


class Linkage(NamedTuple):
    """A linkage. Its height is ``factor * cost``, or the square root of that."""

    name: str
    criterion: Criterion
    on_means: bool = True
    monotone: bool = True
    factor: float = 1.0
    root: bool = False

    def heights(self, costs: HostArray) -> HostArray:
        """Turn costs into heights."""
        scaled = costs * self.factor
        return np.sqrt(np.maximum(scaled, 0.0)) if self.root else scaled

    def finished(self, merges: Merges, n: int) -> Merges:
        """Put the merges of ``n`` rows in their final order, with heights for costs."""
        if self.monotone:
            merges = in_greedy_order(merges, n)
        return merges._replace(cost=self.heights(merges.cost))

    def check(self, metric: Metric) -> None:
        """Refuse a metric under which this linkage means nothing."""
        allowed = [name for name in EUCLIDEAN if not (self.root and name == "sqeuclidean")]
        if self.criterion.placement != SUM:  # Euclidean distances give means, but not sums.
            allowed.append("precomputed")
        if self.on_means and metric.name not in allowed:
            raise ValueError(
                f"The {self.name} linkage works on means, so it cannot use the metric "
                f"{metric.name!r}. It takes {', '.join(allowed)}."
            )


LINKAGES = {
    method.name: method
    for method in (
        Linkage("single", Criterion(), on_means=False),
        Linkage("complete", Criterion(placement=COMPLETE), on_means=False),
        Linkage("average", Criterion(), on_means=False),
        Linkage("weighted", Criterion(placement=MIDPOINT), on_means=False),
        Linkage("ward", Criterion(WARD), factor=2.0, root=True),
        Linkage("centroid", Criterion(), monotone=False, root=True),
        Linkage("median", Criterion(placement=MIDPOINT), monotone=False, root=True),
        Linkage("inter", Criterion(INTER)),
        Linkage("intra", Criterion(INTRA)),
        Linkage("density", Criterion(DENSITY), monotone=False),
        Linkage("linear_sum", Criterion(placement=SUM), monotone=False),
    )
}


def linkage_named(name: Any, among: tuple[str, ...] = tuple(LINKAGES)) -> Linkage:
    """Return a linkage, or say which there are."""
    if name not in among:
        raise ValueError(f"Unknown linkage {name!r}. Use one of {', '.join(among)}.")
    return LINKAGES[name]
