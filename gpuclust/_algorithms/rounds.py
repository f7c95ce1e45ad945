"""Agglomeration in rounds, for a reducible criterion: merge all mutual partners at once."""

from gpuclust import _progress as progress
from gpuclust._backends import backend_of
from gpuclust._backends.contract import FEW_COLUMNS, Side
from gpuclust._backends.transfer import to_host
from gpuclust._model.arrays import full, gather, namespace
from gpuclust._model.clusters import Clusters, subset
from gpuclust._model.criteria import Criterion
from gpuclust._model.dendrogram import Merges
from gpuclust._search.partners import (
    arranged,
    build_index,
    put_found,
    repaired,
    search_index,
    take_found,
)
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
    k, pace = (2, Pace(64)) if d <= FEW_COLUMNS else (8, Pace(4096))
    live = arranged(clusters, ids)
    clusters, ids, rank = live.clusters, live.ids, live.clusters.rank
    index = build_index(live, criterion)
    found = search_index(index, live, k)
    # By id. The last entry of each answers for id -1, which is no cluster.
    partner_of = full(n + 1, -1, ids)
    merged_into = xp.concat([ids, full(1, -1, ids)])
    log = []
    while True:
        partner_of = backend.put(partner_of, ids, found.partner)
        second = gather(partner_of, found.partner)
        mutual = second == ids
        partner_merges = gather(partner_of, second) == found.partner
        absorbs = mutual & (gather(rank, ids) < gather(rank, found.partner))
        pairs, survivors, orphans = backend.select(
            absorbs, mutual == absorbs, partner_merges != mutual
        )
        kept, absorbed = gather(ids, pairs), gather(found.partner, pairs)
        clusters = backend.merge(clusters, kept, absorbed)
        log.append((kept, absorbed, gather(found.cost, pairs)))
        progress.advance(pairs.shape[0])
        remaining = gather(ids, survivors)
        if not pace.keeps_up(pairs.shape[0], survivors.shape[0]):
            break

        # A merged cluster costs no less than its cheaper half did, so bounds outlive merges:
        # whoever lost a partner looks through the old shortlist before searching again.
        merged_into = backend.put(merged_into, absorbed, kept)
        shortlist = found.shortlist._replace(ids=gather(merged_into, found.shortlist.ids))
        found, unsettled = repaired(
            found._replace(shortlist=shortlist), Side(clusters, ids, ids), orphans, criterion
        )
        (asking,) = backend.select(backend.put(absorbs, orphans, unsettled))
        queries = gather(ids, asking)
        index = index.after_merges(Side(clusters, remaining, remaining), kept, absorbed)
        fresh = search_index(index, Side(clusters, queries, queries), k)
        ids, found = remaining, take_found(put_found(found, asking, fresh), survivors)

    kept, absorbed, costs = (xp.concat(column) for column in zip(*log, strict=True))
    merges = Merges(to_host(gather(rank, kept)), to_host(gather(rank, absorbed)), to_host(costs))
    return merges, subset(clusters, gather(remaining, xp.argsort(gather(rank, remaining))))
