"""What the thesis learns from the rows before it clusters them: a scale, and a threshold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.devices import to_device
from gpuclust._backends.transfer import to_host
from gpuclust._core.clusters import LARGEST
from gpuclust._typing import Array, HostArray

SCALES = (None, "minmax", "standard")
_BINS = 1 << 16
#: Under this, a sum of squares has lost digits to underflow.
_SMALLEST_SSE = 1e-290

#: ``fold(function, join)`` joins what the function makes of each block of rows and weights.
Fold = Callable[[Callable[[Array, HostArray | None], Any], Callable[[Any, Any], Any]], Any]


class Scaling(NamedTuple):
    """Rows become ``(row - offset) / spread``."""

    offset: HostArray
    spread: HostArray

    def applied(self, rows: Array) -> Array:
        """Return scaled rows, or refuse them if they leave the range where costs are finite."""
        with np.errstate(over="ignore"):
            scaled = (rows - to_device(self.offset, rows)) / to_device(self.spread, rows)
        if scaled.shape[0] and backend_of(scaled).largest_magnitude(scaled) > LARGEST:
            sizes = np.abs(to_host(scaled)).max(axis=0)
            raise ValueError(
                f"After scaling, a value is {sizes.max():.3g}, above the limit of {LARGEST:g}: "
                "its column had a spread of only "
                f"{self.spread[sizes.argmax()]:.3g} in the rows that the scale was learnt from. "
                "Fit again on rows that show each column's range."
            )
        return scaled


class Moments(NamedTuple):
    """Statistics of each column. They are summed on the host, so every device gets the same."""

    weight: float
    low: HostArray
    high: HostArray
    mean: HostArray
    sse: HostArray

    @classmethod
    def of(cls, rows: Array, weight: HostArray | None = None) -> "Moments":
        """Return the statistics of some rows."""
        rows = to_host(rows)
        shifted, total = rows - rows[0], len(rows) if weight is None else weight.sum()
        mean = np.average(shifted, axis=0, weights=weight)
        shifted -= mean
        sse = np.average(np.square(shifted, out=shifted), axis=0, weights=weight) * total
        return cls(float(total), rows.min(axis=0), rows.max(axis=0), rows[0] + mean, sse)

    def joined(self, other: "Moments") -> "Moments":
        """Return the statistics of both sets of rows."""
        total, gap = self.weight + other.weight, other.mean - self.mean
        sse = self.sse + other.sse + gap * gap * (self.weight * other.weight / total)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(total, low, high, self.mean + gap * (other.weight / total), sse)

    def scaling(self, kind: str) -> Scaling:
        """Return a scaling. A constant column keeps its units."""
        if kind == "minmax":
            offset, spread = self.low, self.high - self.low
        elif ((self.high > self.low) & (self.sse < _SMALLEST_SSE)).any():
            raise ValueError(
                "A column varies too little for float64 to hold its variance, so it cannot be "
                "standardised. Rescale the data, or use minmax scaling."
            )
        else:
            offset, spread = self.mean, np.sqrt(self.sse / self.weight)
        return Scaling(offset, np.where((self.high > self.low) & (spread > 0), spread, 1.0))


@dataclass(frozen=True)
class Calibration:
    """What is still to be learnt."""

    scale: str | None
    isodata: bool
    seed: int

    @property
    def passes(self) -> int:
        """How many times the rows are read."""
        return 1 + self.isodata

    def learnt(self, fold: Fold) -> tuple[Scaling | None, float | None]:
        """Return the scaling and the threshold, each if it was asked for."""
        moments = fold(Moments.of, Moments.joined)
        scaling = moments.scaling(self.scale) if self.scale else None
        if not self.isodata:
            return scaling, None
        ends = np.stack([moments.low, moments.high])
        ends = scaling.applied(ends) if scaling else ends
        return scaling, isodata(fold(partial(self._tally, scaling, ends), np.add))

    def _tally(
        self, scaling: Scaling | None, ends: HostArray, rows: Array, _: HostArray | None
    ) -> HostArray:
        """Return the count and the sum, in each bin, of the values in a random half of the rows."""
        order = np.random.default_rng(self.seed).permutation(rows.shape[0])
        half = to_host(rows)[order[: (len(order) + 1) // 2]]
        values = (scaling.applied(half) if scaling else half).ravel()
        bins = ((values - ends.min()) / (np.ptp(ends) or 1.0) * (_BINS - 1)).astype(np.int64)
        return np.stack([np.bincount(bins, None, _BINS), np.bincount(bins, values, _BINS)])


def isodata(tally: Array) -> float:
    """Return the value midway between the means below it and above it (Ridler and Calvard)."""
    count, total = tally[:, tally[0] > 0]
    threshold = total.sum() / count.sum()
    for _ in range(len(count)):
        below = total / count <= threshold
        if below.all() or not below.any():
            break
        middle = sum(total[side].sum() / count[side].sum() for side in (below, ~below)) / 2
        if middle == threshold:
            break
        threshold = middle
    if threshold < 0:
        raise ValueError(
            f"The isodata split of these values is {threshold:.3g}, which is no radius. Use it "
            "with scale='minmax'."
        )
    return float(threshold)
