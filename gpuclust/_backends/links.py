"""Follow links, where node ``i`` links to ``link[i]``, by pointer jumping."""

from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, gather, namespace
from gpuclust._typing import Array

_DOUBLINGS = 5  # enough for the paths in all but chain-like data


def roots(link: Array) -> Array:
    """Return the lowest node of the cycle that each node's links lead to."""
    xp, n = namespace(link), link.shape[0]
    nodes = arange(n, link)
    # Exact first neighbours form only cycles of two, which are broken at once.
    link = xp.where((gather(link, link) == nodes) & (nodes < link), nodes, link)
    jump = link
    for _ in range(_DOUBLINGS):
        jump = gather(jump, jump)
    if to_host(xp.all(gather(link, jump) == jump)):
        return jump
    jump, lowest = link, nodes
    for _ in range(n.bit_length()):
        lowest = xp.minimum(lowest, gather(lowest, jump))
        jump = gather(jump, jump)
    return gather(lowest, jump)
