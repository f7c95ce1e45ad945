"""The search as plain blocked array code.

The filter's product is float64: libraries may silently compute a float32 one in fewer bits.
"""

import math
from collections.abc import Callable
from functools import cached_property

from gpuclust._backends import block_size, block_slices
from gpuclust._backends.array_api.pairs import exact_costs
from gpuclust._backends.frame import Frame, frame_of
from gpuclust._backends.interface import Filter, Index
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.criteria import DENSITY, DISTANCE, INTER, Criterion, terms
from gpuclust._core.search import SAFETY, Neighbors, PointSet, Shortlist
from gpuclust._typing import Array

#: ``tile(columns)`` gives some queries' entries for a slice of the targets.
Tile = Callable[[slice], Array]

#: The standard has no top-k. A tile is first reduced to the minimum of each run of this many
#: columns, in one pass, and only the few runs with the lowest minima are looked at again.
_RUN = 16
_FAR = 1e280  # the norm of a target that only pads a tile


def spatial_order(points: Array, ids: Array) -> Array:
    """Reorder ids so that runs of them are compact, if this backend can prune. It cannot."""
    return ids


class PortableIndex(Index):
    """Targets in order of first row, so that stable sorts break ties, and padded to whole runs."""

    def __init__(self, targets: PointSet, criterion: Criterion) -> None:
        super().__init__(targets, criterion)
        xp, m = namespace(targets.ids), targets.ids.shape[0]
        order = xp.argsort(gather(targets.clusters.first_row, targets.ids), stable=True)
        positions = arange(m + -m % _RUN, order)
        order = gather(order, xp.minimum(positions, m - 1))
        self.is_real = positions < m
        self.ids = gather(targets.ids, order)
        self.groups = gather(targets.groups, order)
        self.d = targets.clusters.mean.shape[1]

    @cached_property
    def frame(self) -> Frame:
        """The frame whose origin both sides are moved to."""
        return frame_of(self.targets, self.criterion)

    def filters(self, queries: PointSet, upper_bound: Array | None) -> list[Filter]:
        """Return the product, if it can bound the distance."""
        return [self._by_product] if self.criterion.power == 2 else []

    def exact(self, queries: PointSet, k: int, upper_bound: Array | None) -> Neighbors:
        """Compute every cost."""
        xp = namespace(queries.ids)

        def tile_for(rows: slice) -> Tile:
            def tile(columns: slice) -> Array:
                i, j = queries.ids[rows][:, None], self.ids[columns][None, :]
                costs = exact_costs(queries.clusters, i, self.targets.clusters, j, self.criterion)
                return xp.where(self.is_real[columns], costs, math.inf)

            return tile

        ids, costs = self._least(queries, tile_for, k + 1, self.d)
        return Neighbors(ids[:, 0], costs[:, 0], _shortlist(ids, costs))

    def after_merges(self, remaining: PointSet, changed: Array, removed: Array) -> Index:
        """Lay the targets out afresh, which is little beside a search that cannot prune."""
        index = PortableIndex(remaining, self.criterion)
        index.frame = self.frame
        return index

    def _by_product(self, queries: PointSet, k: int, _: Array | None) -> Shortlist:
        """Bound ``pair_cost`` by one product, of points with their terms as further columns.

        The product is ``d2 + (offset_a + offset_b) (inverse_weight_a + inverse_weight_b)``, which
        is then divided by ``inverse_weight_a + inverse_weight_b`` unless that is 1.
        """
        xp, cost = namespace(queries.ids), self.criterion.cost
        right, target_inverse_weight, target_weight = self._target_factors

        def tile_for(rows: slice) -> Tile:
            points, own, offset, inverse_weight, weight = self._factors(queries, queries.ids[rows])
            columns = xp.stack([own, xp.ones_like(own), offset, inverse_weight], axis=1)
            left = xp.concat([-2 * points, columns], axis=1)

            def tile(columns: slice) -> Array:
                entries = left @ right[columns, :].T
                if cost not in (DISTANCE, INTER):
                    entries /= inverse_weight[:, None] + target_inverse_weight[columns]
                if cost == DENSITY:  # Its square root orders alike, and cannot overflow.
                    entries /= xp.sqrt((weight - 1)[:, None] + target_weight[columns])
                return entries

            return tile

        ids, bounds = self._least(queries, tile_for, k + 1, 1)
        bounds = xp.maximum(bounds, 0.0)
        return _shortlist(ids, bounds * bounds if cost == DENSITY else bounds)

    @cached_property
    def _target_factors(self) -> tuple[Array, Array, Array]:
        xp = namespace(self.ids)
        points, own, offset, inverse_weight, weight = self._factors(self.targets, self.ids)
        own = xp.where(self.is_real, own, _FAR)
        columns = xp.stack([xp.ones_like(own), own, inverse_weight, offset], axis=1)
        return (
            xp.concat([points, columns], axis=1),
            xp.where(self.is_real, inverse_weight, 1.0),
            weight,
        )

    def _factors(self, side: PointSet, ids: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Return centred points, the part of the product that is each one's own, and its terms."""
        xp, frame, clusters = namespace(ids), self.frame, side.clusters
        # Residuals move points by r in all, and (s - r)^2 >= (1 - t) s^2 - r^2 / t for any t.
        t = min(math.sqrt(frame.residual) + 2.0**-50, 0.25)
        lost_to_residuals = 2 * frame.residual / frame.scale**2 / t
        shrink = 1 - (self.d + 32) * 2.0**-51
        points = gather(clusters.mean, ids) - frame.origin
        norm = xp.sum(points * points, axis=1) * (shrink - 2 * t) - lost_to_residuals
        weight = gather(clusters.weight, ids)
        offset, inverse_weight = terms(
            self.criterion.cost, weight, gather(clusters.sse, ids) * shrink
        )
        return points, norm + offset * inverse_weight, offset, inverse_weight, weight

    def _least(
        self, queries: PointSet, tile_for: Callable[[slice], Tile], k: int, depth: int
    ) -> tuple[Array, Array]:
        """Return the ids and values of each query's ``k`` lowest entries, in order.

        A tile's temporaries hold ``depth`` values for each entry.
        """
        xp, m, like = namespace(self.ids), self.ids.shape[0], self.ids
        width = 16 * math.isqrt(block_size(like) // depth)
        width = min(m, max(_RUN, width - width % _RUN))
        parts = []
        for rows in block_slices(queries.ids.shape[0], max(width * depth, self.d, k), like):
            tile, groups = tile_for(rows), queries.groups[rows][:, None]
            ids = full((groups.shape[0], k), -1, like)
            values = full((groups.shape[0], k), math.inf, like)
            for start in range(0, m, width):
                columns = slice(start, min(start + width, m))
                new_ids, new_values = self._candidates(tile(columns), columns, groups, k)
                values = xp.concat([values, new_values], axis=1)
                order = xp.argsort(values, axis=1, stable=True)[:, :k]
                ids = xp.take_along_axis(xp.concat([ids, new_ids], axis=1), order, axis=1)
                values = xp.take_along_axis(values, order, axis=1)
            parts.append((ids, values))
        ids, values = (xp.concat(part) for part in zip(*parts, strict=True))
        return ids, values

    def _candidates(
        self, tile: Array, columns: slice, groups: Array, k: int
    ) -> tuple[Array, Array]:
        """Return some of a tile's ids and entries, in order of first row, with its ``k`` lowest."""
        xp, q = namespace(tile), tile.shape[0]
        if self.targets.groups is self.targets.ids:
            k += 1  # Only one target can be in the query's group, and it can mislead one run.
        else:
            tile = xp.where(groups != self.groups[columns], tile, math.inf)
        minima = xp.min(xp.reshape(tile, (q, -1, _RUN)), axis=2)
        runs = xp.sort(
            xp.argsort(minima, axis=1, stable=True)[:, : min(k, minima.shape[1])], axis=1
        )
        positions = xp.reshape(runs[:, :, None] * _RUN + arange(_RUN, runs), (q, -1))
        entries = xp.take_along_axis(tile, positions, axis=1)
        apart = gather(self.groups[columns], positions) != groups
        allowed = apart & gather(self.is_real[columns], positions)
        return gather(self.ids[columns], positions), xp.where(allowed, entries, math.inf)


def _shortlist(ids: Array, values: Array) -> Shortlist:
    """Return shortlists of all but the last place, which gives the lower bound."""
    bounds = values * SAFETY
    return Shortlist(ids[:, :-1], bounds[:, :-1], bounds[:, -1])
