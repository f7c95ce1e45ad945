"""Check what a file holds before compiled code, which trusts its indices, can see it."""

from typing import Any

import numpy as np

from gpuclust._algorithms.following.hierarchy import Snapshot
from gpuclust._algorithms.summaries.cftree import Limits
from gpuclust._algorithms.summaries.refining import Refined
from gpuclust._algorithms.summaries.scaling import Scaling
from gpuclust._algorithms.summaries.stream import Stream
from gpuclust._algorithms.summaries.tree import TreeSummary
from gpuclust._algorithms.summaries.window import Window
from gpuclust._api.inputs import LARGEST
from gpuclust._backends.cpu.lanes import NARROW
from gpuclust._backends.cpu.pairwise import padded
from gpuclust._estimators.base import FittedRows
from gpuclust._model.clusters import Clusters


def check(record: Any, d: int) -> None:
    """Refuse a record that no model of ``d`` columns could have made."""
    if not _is_sound(record, d):
        raise ValueError(f"its {type(record).__name__} is inconsistent")


def _shaped(array: Any, *shape: int, dtype: Any = np.float64) -> bool:
    return bool(array.dtype == dtype and array.shape == shape and array.flags.c_contiguous)


def _rows(array: Any, d: int) -> bool:
    return _shaped(array, len(array), d) and bool(np.abs(array).max(initial=0) <= LARGEST**1.2)


def _is_sound(record: Any, d: int) -> bool:
    match record:
        case Clusters(weight, mean, residual, sse, rank):
            n = len(mean)
            vectors = _shaped(weight, n) and _shaped(sse, n) and _shaped(rank, n, dtype=np.int64)
            values = (weight > 0).all() and (sse >= 0).all() and np.isfinite(weight + sse).all()
            return (
                vectors and values and _rows(mean, d) and _rows(residual, d) and len(residual) == n
            )
        case FittedRows(rows, metric):
            return _rows(rows, 0 if metric.name == "precomputed" else d)
        case Scaling(offset, spread):
            return _rows(np.stack([offset, spread]), d) and bool((spread > 0).all())
        case Refined(centres) | Snapshot(centres):
            return _rows(centres, d)
        case Stream():
            return all(_rows(x, d) and (w is None or _shaped(w, len(x))) for x, w in record.waiting)
        case Window(_, least, most, held, count):
            return 0 < least < most and 0 <= count <= len(held.rank) <= most
        case Limits(threshold, price, branching, cap, fewest):
            return threshold >= 0 and price >= 0 and branching >= 2 and cap >= max(fewest, 2)
        case TreeSummary():
            return _is_a_tree(record, d)
    return True


def _is_a_tree(summary: TreeSummary, d: int) -> bool:
    held, centres, mass, child, size, following, counters = summary.tree
    room, width = len(size), padded(summary.limits.branching + 1)
    indices = (child, room, width), (size, room), (following, room), (counters, 4)
    if not all(_shaped(*part, dtype=np.int64) for part in indices):
        return False
    if not (_shaped(centres, room * width // NARROW, d, NARROW) and _shaped(mass, room, width)):
        return False
    nodes, count, root, height = counters.tolist()
    if not (0 <= root < nodes <= room and 0 <= height < nodes and 0 <= count <= len(held.rank)):
        return False
    used = np.arange(width) < size[:, None]
    finite = np.isfinite(centres).all(axis=1).reshape(room, width)
    if (used != finite).any() or size.max() > summary.limits.branching or size[nodes:].any():
        return False
    level, reached = np.array([root]), [root]
    for _ in range(height):
        level = child[level][used[level]]
        reached += level.tolist()
        if len(reached) > nodes:
            return False
    leaves = [0]
    while 0 <= following[leaves[-1]] < nodes and len(leaves) <= nodes:
        leaves.append(following[leaves[-1]])
    return bool(
        sorted(reached) == list(range(nodes))
        and (size[:nodes] > 0).all() == (count > 0)
        and (following[leaves[-1]], sorted(leaves)) == (-1, sorted(level.tolist()))
        and np.array_equal(np.sort(child[level][used[level]]), np.arange(count))
    )
