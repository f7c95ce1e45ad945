"""Agglomeration in rounds, for a reducible criterion: merge all mutual neighbours at once."""

from gpuclust import _progress as progress
from gpuclust._backends import backend_of
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import full, gather, namespace
from gpuclust._core.clusters import Clusters, subset
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.search import FEW_COLUMNS, PointSet
from gpuclust._neighbors.search import (
    build_index,
    put_neighbors,
    repaired,
    search_index,
    stored_in_spatial_order,
    take_neighbors,
)
from gpuclust._typing import Array

#: With this few clusters left, a round costs more than finishing one merge at a time.
FEW = 512
_PATIENCE = 4
#: Clusters that may lose their neighbour: for each merge, and for each cluster at the start.
_ORPHANS_A_MERGE, _ORPHANS_A_CLUSTER = 16, 8


class StallDetector:
    """Notices when rounds stop paying, as on a chain or around a hub.

    It counts only merges and the clusters that they leave without a neighbour, so every backend
    stops at the same round. Only those clusters search again, and it allows a fixed number of them
    for each row, which keeps the total work quadratic at worst.
    """

    def __init__(self, one_in: int) -> None:
        self.one_in, self.slow = one_in, 0
        self.allowance: int | None = None  # orphans

    def keeps_up(self, merged: int, live: int, orphans: int = 0) -> bool:
        """Record a round, and say whether another should follow."""
        if self.allowance is None:
            self.allowance = _ORPHANS_A_CLUSTER * live
        self.allowance += _ORPHANS_A_MERGE * merged - orphans
        self.slow = self.slow + 1 if merged < max(min(8, FEW / 64), live / self.one_in) else 0
        return live > FEW and merged > 0 and self.slow < _PATIENCE and self.allowance >= 0


def merge_in_rounds(
    clusters: Clusters, ids: Array, criterion: Criterion
) -> tuple[Merges, Clusters]:
    """Merge ``clusters[ids]`` while rounds pay; return the merges, and what is left, in order."""
    backend, xp = backend_of(ids), namespace(ids)
    n, d = ids.shape[0], clusters.mean.shape[1]
    k, pace = (2, StallDetector(64)) if d <= FEW_COLUMNS else (8, StallDetector(4096))
    live = stored_in_spatial_order(clusters, ids)
    clusters, ids, first_row = live.clusters, live.ids, live.clusters.first_row
    index = build_index(live, criterion)
    found = search_index(index, live, k)
    # By id. The last entry of each answers for id -1, which is no cluster.
    neighbor_of = full(n + 1, -1, ids)
    merged_into = xp.concat([ids, full(1, -1, ids)])
    log = []
    while True:
        neighbor_of = backend.put(neighbor_of, ids, found.neighbor)
        second = gather(neighbor_of, found.neighbor)
        mutual = second == ids
        neighbor_merges = gather(neighbor_of, second) == found.neighbor
        absorbs = mutual & (gather(first_row, ids) < gather(first_row, found.neighbor))
        pairs, survivors, orphans = backend.select(
            absorbs, mutual == absorbs, neighbor_merges != mutual
        )
        kept, absorbed = gather(ids, pairs), gather(found.neighbor, pairs)
        clusters = backend.merge(clusters, kept, absorbed)
        log.append((kept, absorbed, gather(found.cost, pairs)))
        progress.advance(pairs.shape[0])
        remaining = gather(ids, survivors)
        if not pace.keeps_up(pairs.shape[0], survivors.shape[0], orphans.shape[0]):
            break

        # A merged cluster costs no less than its cheaper half did, so bounds outlive merges:
        # whoever lost a neighbour looks through the old shortlist before searching again.
        merged_into = backend.put(merged_into, absorbed, kept)
        shortlist = found.shortlist._replace(ids=gather(merged_into, found.shortlist.ids))
        found, unsettled = repaired(
            found._replace(shortlist=shortlist), PointSet(clusters, ids, ids), orphans, criterion
        )
        (asking,) = backend.select(backend.put(absorbs, orphans, unsettled))
        queries = gather(ids, asking)
        index = index.after_merges(PointSet(clusters, remaining, remaining), kept, absorbed)
        fresh = search_index(index, PointSet(clusters, queries, queries), k)
        ids, found = remaining, take_neighbors(put_neighbors(found, asking, fresh), survivors)

    kept, absorbed, costs = (xp.concat(column) for column in zip(*log, strict=True))
    merges = Merges(
        to_host(gather(first_row, kept)), to_host(gather(first_row, absorbed)), to_host(costs)
    )
    return merges, subset(clusters, gather(remaining, xp.argsort(gather(first_row, remaining))))
