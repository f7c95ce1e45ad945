"""Agglomeration in rounds, for a reducible criterion: merge all mutual partners at once."""

from gpuclust import _progress as progress
from gpuclust._backends import backend_of
from gpuclust._backends.contract import Found, Side, still_open
from gpuclust._backends.transfer import to_host
from gpuclust._model.arrays import full, gather, namespace
from gpuclust._model.clusters import Clusters, subset
from gpuclust._model.criteria import Criterion
from gpuclust._model.dendrogram import Merges
from gpuclust._search.partners import arranged, index, put_found, search, take_found
from gpuclust._typing import Array

#: With this few clusters left, a round costs more than finishing one merge at a time.
FEW = 512
_PATIENCE = 4


class Pace:
    """Notices when rounds stop paying, as on a chain or around a hub.

    It counts only merges, so every backend stops at the same round. Each round that it lets pass
    removes a fixed share of the clusters, which keeps the total work quadratic at worst.
    """

    def __init__(self, one_in: int) -> None:
        self.one_in, self.slow = one_in, 0

    def keeps_up(self, merged: int, live: int) -> bool:
        """Record a round, and say whether another should follow."""
        self.slow = self.slow + 1 if merged < max(min(8, FEW / 64), live / self.one_in) else 0
        return live > FEW and merged > 0 and self.slow < _PATIENCE


def merge_in_rounds(
    clusters: Clusters, ids: Array, criterion: Criterion
) -> tuple[Merges, Clusters]:
    """Merge ``clusters[ids]`` while rounds pay; return the merges, and what is left by rank."""
    backend, xp = backend_of(ids), namespace(ids)
    n, d = ids.shape[0], clusters.mean.shape[1]
    k, pace = (2, Pace(64)) if d <= 6 else (8, Pace(4096))
    live = arranged(clusters, ids)
    clusters, rank = live.clusters, live.clusters.rank
    ids, found = live.ids, search(live, live, criterion, k)
    by_id, log = full(n + 1, -1, ids), []  # The last entry answers for id -1.
    while True:
        partner, cost, shortlist = found
        by_id = backend.put(by_id, ids, partner)
        mutual = gather(by_id, partner) == ids
        earlier = gather(rank, ids) < gather(rank, partner)
        stays, leaves = mutual & earlier, mutual & ~earlier
        clusters = backend.merge(clusters, ids, partner, stays)

        # A merged cluster costs no less than its cheaper half did, so bounds outlive merges:
        # whoever lost a partner looks through the old shortlist before searching again.
        by_id = backend.put(by_id, ids, xp.astype(mutual, xp.int64))
        lost = (gather(by_id, partner) == 1) & ~mutual
        by_id = backend.put(by_id, ids, xp.where(leaves, partner, ids))
        shortlist = shortlist._replace(ids=gather(by_id, shortlist.ids))
        again = backend.verify(clusters, ids, clusters, shortlist, criterion, lost)
        stale = stays | (lost & still_open(again, None))
        found = Found(
            xp.where(lost, again.partner, partner), xp.where(lost, again.cost, cost), shortlist
        )

        pairs, left, asking = backend.select(stays, ~leaves, stale)
        names = (gather(rank, gather(side, pairs)) for side in (ids, partner))
        log.append((*names, gather(cost, pairs)))
        progress.advance(pairs.shape[0])
        queries, remaining = gather(ids, asking), gather(ids, left)
        if not pace.keeps_up(pairs.shape[0], left.shape[0]):
            merges = Merges(*(to_host(xp.concat(part)) for part in zip(*log, strict=True)))
            return merges, subset(clusters, gather(remaining, xp.argsort(gather(rank, remaining))))
        fresh = search(Side(clusters, queries, queries), index(clusters, remaining), criterion, k)
        ids, found = remaining, take_found(put_found(found, asking, fresh), left)
