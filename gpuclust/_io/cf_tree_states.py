"""A CF-tree as layers of nodes, from the leaves up, with none of its padding or vector layout.

A layer has the ``sizes`` of its nodes, and their entries end to end. An entry's child is a
subcluster in the leaves, and otherwise a node of the layer below. The leaves stand in the order
that they are chained in.
"""

import numpy as np

from gpuclust._birch import cf_tree
from gpuclust._birch.cf_tree import CFTree
from gpuclust._core.clusters import Clusters
from gpuclust._io.record import Record, State
from gpuclust._io.shared_states import HEAVIEST, LIGHTEST
from gpuclust._native.simd import F64_LANES
from gpuclust._typing import HostArray


def layers_state(tree: CFTree) -> list[State]:
    """Return the layers of a tree."""
    inner_layers = []
    nodes = tree.counters[[cf_tree.ROOT]]
    for _ in range(tree.counters[cf_tree.HEIGHT]):
        inner_layers.append(nodes)
        nodes = tree.child.flat[_slots(tree, nodes)]
    leaves = [0]
    while (leaf := tree.next_leaf[leaves[-1]]) >= 0:
        leaves.append(leaf)

    below = np.array(leaves)
    layers = [{"sizes": tree.size[below], "children": tree.child.flat[_slots(tree, below)]}]
    position = np.empty_like(tree.size)
    for nodes in reversed(inner_layers):
        position[below] = np.arange(len(below))
        slots = _slots(tree, nodes)
        layers.append(
            {
                "sizes": tree.size[nodes],
                "children": position[tree.child.flat[slots]],
                "weight": tree.mass.flat[slots],
                "mean": tree.centres[slots // F64_LANES, :, slots % F64_LANES],
            }
        )
        below = nodes
    return layers


def restore_tree(saved: Record, subclusters: Clusters, branching: int) -> CFTree:
    """Return the tree whose ``layers`` are in a record."""
    count, d = subclusters.mean.shape
    layers = saved.records("layers")
    # Only the one leaf of an empty tree has no entries.
    sizes = [layer.integers("sizes", (None,), min(count, 1), branching) for layer in layers]
    sound = sizes and len(sizes[-1]) == 1 and (count > 0 or len(sizes) == 1)
    saved.require(sound, "layers", "does not end in one root")
    n_nodes = sum(map(len, sizes))
    tree = cf_tree.empty_tree(d, branching, n_nodes + len(layers) + 4, count + 64)
    for room, part in zip(tree.subclusters, subclusters, strict=True):
        room[:count] = part

    below = np.arange(count)
    first_node = 0
    for height, layer in enumerate(layers):
        children = layer.integers("children", (int(sizes[height].sum()),))
        each_once = np.array_equal(np.sort(children), np.arange(len(below)))
        layer.require(each_once, "children", "does not hold each child once")
        nodes = first_node + np.arange(len(sizes[height]))
        tree.size[nodes] = sizes[height]
        slots = _slots(tree, nodes)
        tree.child.flat[slots] = below[children]
        if height == 0:
            tree.next_leaf[nodes[:-1]] = nodes[1:]
            means = subclusters.mean[children]
        else:
            tree.mass.flat[slots] = layer.floats("weight", children.shape, LIGHTEST, HEAVIEST)
            means = layer.floats("mean", (len(children), d))
        tree.centres[slots // F64_LANES, :, slots % F64_LANES] = means
        below = nodes
        first_node += len(nodes)
    tree.counters[cf_tree.N_NODES] = n_nodes
    tree.counters[cf_tree.N_SUBCLUSTERS] = count
    tree.counters[cf_tree.ROOT] = n_nodes - 1
    tree.counters[cf_tree.HEIGHT] = len(layers) - 1
    return tree


def _slots(tree: CFTree, nodes: HostArray) -> HostArray:
    """Return where the entries of some nodes are, in the flattened (nodes, width) arrays."""
    width = tree.child.shape[1]
    which, place = np.nonzero(np.arange(width) < tree.size[nodes, None])
    slots: HostArray = nodes[which] * width + place
    return slots
