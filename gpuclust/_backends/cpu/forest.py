"""The steps of a round of Borůvka's algorithm, each as one pass over the rows."""

import math

import numpy as np

from gpuclust._core.dendrogram import Merges, empty_merges, find
from gpuclust._core.forest import Candidates, Forest
from gpuclust._jit import jitable, kernel
from gpuclust._native.simd import as_unsigned
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray


@kernel
def _replace_lost_edges(
    forest: Forest, candidates: Candidates, upper_bound: HostArray, start: int, stop: int
) -> None:
    """Threads race to lower the upper bounds, which can cost work but not the result."""
    _, component, first_row, neighbors, costs, _ = forest
    for row in range(start, stop):
        i = as_unsigned(row)
        if costs[i] == math.inf:  # It has used up its candidates.
            continue
        own = component[i]
        if component[as_unsigned(neighbors[i])] == own:
            neighbor, best = row, math.inf
            for place in range(candidates.ids.shape[1]):
                other = max(candidates.ids[i, place], 0)
                j = as_unsigned(other)
                cost = candidates.costs[i, place] + (math.inf if component[j] == own else 0.0)
                if (cost == best) & (cost < math.inf):
                    wins = first_row[j] < first_row[neighbor]
                else:
                    wins = cost < best
                neighbor = other if wins else neighbor
                best = min(best, cost)
            neighbors[i] = neighbor
            costs[i] = best
        upper_bound[as_unsigned(own)] = min(upper_bound[as_unsigned(own)], costs[i])


def cheapest_candidates(forest: Forest, candidates: Candidates) -> tuple[Forest, HostArray]:
    """Replace, in place, the edges that no longer lead outside; return upper bounds too."""
    upper_bound = np.full(forest.n_components, math.inf)
    in_ranges(
        lambda *span: _replace_lost_edges(forest, candidates, upper_bound, *span),
        len(forest.cost),
        candidates.ids.size,
    )
    return forest, upper_bound


@jitable
def _ends(forest: Forest, row: int) -> tuple[int, int]:
    a = forest.first_row[as_unsigned(row)]
    b = forest.first_row[as_unsigned(forest.neighbor[as_unsigned(row)])]
    return min(a, b), max(a, b)


@kernel
def _contract(
    forest: Forest, idle: int, chosen: HostArray, parent: HostArray, edges: Merges
) -> int:
    """Renumber the components in place, and return how many edges were written.

    ``chosen``, ``parent`` and ``edges`` are scratch, with a place for each component.
    """
    count, component, costs = forest.n_components, forest.component, forest.cost
    least = edges.cost  # An edge is written only over a place that has been read.
    for own in range(count):
        parent[own] = own
        least[own] = math.inf
    for row in range(len(component)):
        cost, place = costs[row], as_unsigned(component[row])
        if cost == math.inf:  # In late rounds, most rows have no edge.
            continue
        if cost == least[place]:
            wins = _ends(forest, row) < _ends(forest, chosen[place])
        else:
            wins = cost < least[place]
        chosen[place] = row if wins else chosen[place]
        least[place] = min(least[place], cost)

    added = 0
    for own in range(count):
        if own == idle:
            continue
        row = chosen[own]
        a = find(parent, own)
        b = find(parent, component[as_unsigned(forest.neighbor[as_unsigned(row)])])
        parent[max(a, b)] = min(a, b)
        edges.left[added], edges.right[added] = _ends(forest, row)
        edges.cost[added] = least[own]
        added += a != b  # Otherwise the edge closes a cycle, and the next takes its place.

    label, n_labels = chosen, 0
    for own in range(count):  # A parent comes first, so it has its label already.
        label[own] = n_labels
        label[own] = label[as_unsigned(parent[own])]
        n_labels += parent[own] == own
    for row in range(len(component)):
        component[row] = label[as_unsigned(component[row])]
    return added


def contract(forest: Forest, idle: int) -> tuple[Forest, Merges]:
    """Join components along their cheapest edges, in place; return those edges too."""
    count = forest.n_components
    edges = empty_merges(count)
    added = _contract(forest, idle, np.empty(count, np.int64), np.empty(count, np.int64), edges)
    return forest._replace(n_components=count - added), edges.at(slice(added))
