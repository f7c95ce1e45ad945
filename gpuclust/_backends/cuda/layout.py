"""One side of a search as the kernels read it: in tiles, boxed and rounded, and kept up to date."""

import math

import cupy

from gpuclust._backends.cuda.kernels.boxes import Boxes, Tiles, fit_boxes
from gpuclust._backends.cuda.kernels.formulas import for_kernel, norm_of
from gpuclust._backends.cuda.kernels.rounding import Rounded, round_clusters
from gpuclust._backends.cuda.launch import launch
from gpuclust._backends.frame import Frame
from gpuclust._core.criteria import Criterion
from gpuclust._core.search import PointSet
from gpuclust._typing import Array

_NEVER = -1


class Layout:
    """Clusters in tiles of ``rows``, padded to a multiple of ``run`` tiles.

    Boxes and rounded points are made when they are first asked for. After that, only the tiles
    that have changed are laid out again.
    """

    def __init__(self, side: PointSet, criterion: Criterion, rows: int, run: int = 1) -> None:
        self.clusters = side.clusters
        self.criterion = criterion
        self.rows = rows
        self.n = side.ids.shape[0]
        self.tile_count = run * -(-self.n // (rows * run))
        self.ids = side.ids
        self.groups = cupy.empty(self.tile_count * rows, cupy.int32)
        self.groups[: self.n] = side.groups
        self._clock = 0
        self._changed_at = self.ids  # Nothing reads it before the first change.
        self._boxes: dict[int, Boxes] = {}
        self._boxed_at = _NEVER
        self._rounded: dict[int, tuple[Rounded, int]] = {}

    def change(self, changed: Array, removed: Array) -> None:
        """Note the positions whose clusters have changed, and empty some others."""
        if self._clock == 0:
            self.ids = self.ids.copy()
            self._changed_at = cupy.zeros(self.tile_count, cupy.int64)
        self._clock += 1
        self.ids[removed] = -1
        self._changed_at[cupy.concatenate([changed, removed]) // self.rows] = self._clock

    def tiles(self, since: int = _NEVER) -> Tiles:
        """Return the tiles, of which those that changed after a time are stale."""
        return Tiles(self.ids, self.n, self._changed_at, since)

    def boxes(self, run: int = 1) -> Boxes:
        """Return a box for each ``run`` tiles."""
        if self._boxed_at < self._clock:
            height = 2 * self.clusters.mean.shape[1] + 3
            boxes = self._boxes.get(1) or Boxes(
                cupy.empty((height, self.tile_count)), self.tile_count
            )
            arguments = for_kernel(self.clusters), self.tiles(self._boxed_at), boxes
            launch(fit_boxes, self.tile_count, *arguments, COST=self.criterion.cost, ROWS=self.rows)
            self._boxes = {1: boxes}
            self._boxed_at = self._clock
        if run not in self._boxes:
            self._boxes[run] = _coarser(self._boxes[1], run)
        return self._boxes[run]

    def rounded(self, frame: Frame, width: int) -> Rounded:
        """Return the points as float16 rows of ``width`` columns; or if that is 0, in float32."""
        rounded, rounded_at = self._rounded.get(width) or (self._room(width), _NEVER)
        if rounded_at < self._clock:
            launch(
                round_clusters,
                self.tile_count,
                *(for_kernel(self.clusters), self.tiles(rounded_at), frame, rounded),
                width or self.clusters.mean.shape[1],
                warps=8,
                COST=self.criterion.cost,
                NORM=norm_of(self.criterion.power),
                ROWS=self.rows,
            )
            self._rounded[width] = rounded, self._clock
        return rounded

    def _room(self, width: int) -> Rounded:
        padded = self.tile_count * self.rows
        if width:
            points = cupy.empty((padded, width), cupy.float16)
        else:
            points = cupy.empty((self.clusters.mean.shape[1], padded), cupy.float32)
        return Rounded(points, padded, *cupy.empty((6, padded), cupy.float32))


def _coarser(boxes: Boxes, run: int) -> Boxes:
    extremes = boxes.extremes
    height = extremes.shape[0]
    if boxes.size <= run:
        return Boxes(extremes.min(axis=1, keepdims=True), 1)
    if boxes.size % run:
        extremes = cupy.full((height, boxes.size + -boxes.size % run), math.inf)
        extremes[:, : boxes.size] = boxes.extremes
    return Boxes(extremes.reshape(height, -1, run).min(axis=2), extremes.shape[1] // run)
