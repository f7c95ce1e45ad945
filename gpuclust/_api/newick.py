"""``to_newick``."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuclust._api.hierarchy import as_tree

# An underscore is not plain: outside quotes, Newick reads it as a blank.
_PLAIN_LABEL = re.compile(r"[A-Za-z0-9.-]+")


def to_newick(Z: Any, labels: Iterable[Any] | None = None) -> str:
    """Return a tree of any depth in Newick format, as iTOL, FigTree, ape and Biopython read it.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix. A branch's length is the height of its parent less that of its child.
    labels : sequence of length n, optional
        The leaves' names, which are quoted where they need it. Newick allows no line break in
        one, so that becomes a blank. By default, the rows' numbers from 0.

    Examples
    --------
    >>> to_newick([[0, 1, 1.0, 2], [2, 3, 4.0, 3]], ["cat", "dog", "sea lion"])
    "('sea lion':4.0,(cat:1.0,dog:1.0):3.0);"
    """
    tree = as_tree(Z)
    n = len(tree) + 1
    names = [_quoted(name) for name in leaf_names(range(n) if labels is None else labels, n)]
    if not np.isfinite(tree[:, 2]).all():
        raise ValueError("Z has an infinite height, which Newick cannot hold.")
    children = tree[:, :2].astype(np.int64).tolist()
    heights = [0.0] * n + tree[:, 2].tolist()
    pieces = []
    # What is left to write, last first: nodes by number, and the text between them.
    stack: list[int | str] = [";", 2 * n - 2]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif item < n:
            pieces.append(names[item])
        else:
            left, right = children[item - n]
            pieces.append("(")
            stack += [f":{heights[item] - heights[right]})", right]
            stack += [f":{heights[item] - heights[left]},", left]
    return "".join(pieces)


def leaf_names(labels: Iterable[Any], n: int) -> list[str]:
    """Return a name on one line for each of ``n`` leaves."""
    names = [" ".join(str(label).splitlines()) for label in labels]
    if len(names) != n:
        raise ValueError(f"The tree has {n:,} leaves, but there are {len(names):,} labels.")
    return names


def _quoted(name: str) -> str:
    if _PLAIN_LABEL.fullmatch(name):
        return name
    return "'" + name.replace("'", "''") + "'"
