"""The one order in which a group of clusters is merged, on every backend."""

from collections.abc import Iterator

from gpuclust._backends import backend_of
from gpuclust._core.arrays import full, gather, namespace
from gpuclust._typing import Array


def balanced_pairs(labels: Array) -> Iterator[tuple[Array, Array]]:
    """Yield rounds of disjoint (left, right) rows that merge each label's rows into its lowest.

    The order is fixed by the rows alone: neighbours pair up, then the pairs do, and so on.
    """
    xp, backend = namespace(labels), backend_of(labels)
    rows, position = backend.grouped(labels)
    while rows.shape[0] > 1:
        odd, followed = position % 2 == 1, xp.concat([position[1:] > 0, full(1, False, position)])
        right, rest = backend.select(odd, ~odd & (followed | (position > 0)))
        if right.shape[0] == 0:
            return
        yield gather(rows, right - 1), gather(rows, right)
        rows, position = gather(rows, rest), gather(position, rest) // 2
