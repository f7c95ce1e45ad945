"""Pictures of a clustering. They need matplotlib, which the ``plot`` extra installs."""

import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA

from gpuclust._api import scoring
from gpuclust._api.features import as_labels
from gpuclust._api.hierarchy import as_tree
from gpuclust._api.newick import leaf_names
from gpuclust._core.cuts import OUTLIER, cut_to_large, parts_for
from gpuclust._core.dendrogram import flat_labels
from gpuclust._typing import HostArray
from gpuclust._validation import inputs
from gpuclust._validation.blocks import Blocks

__all__ = ["dendrogram", "overview", "projection", "quality"]

_PAIRS = mpl.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
_PALETTE, _GREY = [mpl.colors.to_hex(colour) for colour in _PAIRS], "#555555"


def dendrogram(
    tree: Any,
    n_clusters: int | None = None,
    *,
    labels: Iterable[Any] | None = None,
    max_leaves: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a tree of any size, with the cut marked and a colour for each cluster.

    Merges at an infinite height, of a graph's components, are drawn above all the others.

    Parameters
    ----------
    tree : linkage matrix, or a fitted estimator that has ``linkage_matrix_``
    n_clusters : int, optional
        Where to cut. By default, where the estimator did.
    labels : sequence, optional
        A name for each leaf of the whole tree.
    max_leaves : int
        Deeper branches are drawn as one leaf, labelled with its number of rows.
    ax : Axes, optional
    """
    ax = ax or _new_axes()
    sizes = weight = min_size = None
    if hasattr(tree, "fit"):
        n_clusters = n_clusters or tree.n_clusters_
        if hasattr(tree, "subcluster_features_"):
            sizes = as_labels(tree.subcluster_features_.count)
        weight = tree._fitted.weight if hasattr(tree, "_fitted") else sizes
        min_size = getattr(tree, "min_cluster_size", None)
        tree = tree.linkage_matrix_
    matrix = as_tree(tree)
    n = len(matrix) + 1
    n_clusters = inputs.cluster_count(n_clusters or 1, n)
    k = n_clusters if min_size is None else parts_for(matrix, n_clusters, min_size, weight)
    shown = min(n, inputs.whole_number(max_leaves, "max_leaves", 2))
    ax.set(title="Dendrogram", xlabel="Rows in each branch", ylabel="Height")
    if n == 1:
        return ax
    drawn = _with_finite_heights(matrix)
    top, branch = _top_of(drawn, shown)
    colours = np.full(2 * shown - 1, _GREY, object)
    if 1 < k <= shown:
        clusters = cut_to_large(matrix, n_clusters, min_size, weight)
        colours[branch] = np.where(
            clusters == OUTLIER, _GREY, np.take(_PALETTE, clusters, mode="wrap")
        )
        for step in range(shown - k):
            colours[shown + step] = colours[int(top[step, 0])]
    names = [f"{size:,.0f}" for size in np.bincount(branch, sizes)]
    if labels is not None:
        names = [f"({size})" for size in names]
        leaves = leaf_names(labels, n)
        for leaf in np.flatnonzero(np.bincount(branch)[branch] == 1):
            # Between two bare dollar signs, matplotlib would read a formula.
            names[branch[leaf]] = leaves[leaf].replace("$", r"\$")
        ax.set_xlabel("")
    hierarchy.dendrogram(
        top, labels=names, link_color_func=colours.item, leaf_rotation=90, leaf_font_size=7, ax=ax
    )
    if k > 1:
        height = (drawn[n - k, 2] + (drawn[n - k - 1, 2] if k < n else 0)) / 2
        ax.axhline(
            height, color="black", linestyle="--", linewidth=1, label=f"{n_clusters:,} clusters"
        )
        ax.legend(loc="upper right")
    return ax


def _with_finite_heights(matrix: HostArray) -> HostArray:
    """Return a tree in which a graph's components merge above all else, and not at infinity."""
    is_infinite = np.isinf(matrix[:, 2])
    highest = matrix[~is_infinite, 2].max(initial=0)
    drawn = matrix.copy()
    drawn[is_infinite, 2] = 1.25 * highest or 1.0
    return drawn


def _top_of(matrix: HostArray, leaves: int) -> tuple[HostArray, HostArray]:
    """Return the linkage matrix of the last merges, and the leaf of it that holds each row."""
    n = len(matrix) + 1
    done, top = n - leaves, matrix[n - leaves :].copy()
    branch = flat_labels(matrix, np.arange(n - 1) < done)
    sizes = np.ones(2 * leaves - 1)
    for step, side in np.ndindex(leaves - 1, 2):
        node = int(top[step, side])
        if node >= n + done:
            top[step, side] = node - n - done + leaves
        else:
            while node >= n:
                node = int(matrix[node - n, 0])
            top[step, side] = branch[node]
        if side:
            top[step, 3] = sizes[leaves + step] = sizes[top[step, :2].astype(int)].sum()
    return top, branch


def projection(X: Any, labels: Any, *, max_points: int = 20_000, ax: Axes | None = None) -> Axes:
    """Scatter a sample of rows, coloured by cluster, on their first two principal components.

    Rows of two columns are drawn as they are. Outliers, whose label is -1, are dark grey.
    """
    ax, blocks = ax or _new_axes(), Blocks(X)
    ids, points = blocks.sample(inputs.whole_number(max_points, "max_points"))
    labels = as_labels(labels, blocks.n)[ids]
    if labels.dtype.kind not in "iu":
        labels = np.unique(labels, return_inverse=True)[1]
    names = "Column 1", "Column 2" if blocks.d == 2 else "Cluster"
    if blocks.d > 2 and np.ptp(points, axis=0).any():
        pca = PCA(2, random_state=0)
        points = pca.fit_transform(points - points[0])
        first, second = pca.explained_variance_ratio_
        names = f"Component 1 ({first:.0%} of variance)", f"Component 2 ({second:.0%})"
    x, y = points[:, 0], points[:, 1] if blocks.d > 1 else labels
    order, size = np.random.default_rng(0).permutation(len(x)), np.clip(2e4 / len(x), 2, 20)
    colours = _PAIRS[labels[order] % len(_PAIRS)]
    colours[labels[order] == OUTLIER] = mpl.colors.to_rgba(_GREY)
    ax.scatter(x[order], y[order], size, colours, linewidths=0, rasterized=True)
    if len(present := np.unique(labels[labels != OUTLIER])) <= len(_PALETTE):
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
        for label in present:
            centre = (float(np.median(axis[labels == label])) for axis in (x, y))
            ax.text(next(centre), next(centre), str(label), ha="center", va="center", bbox=box)
    sampled = f": {len(ids):,} of {blocks.n:,} rows" if len(ids) < blocks.n else ""
    ax.set(title=f"Clusters{sampled}", xlabel=names[0], ylabel=names[1])
    return ax


def quality(
    model: Any, X: Any, counts: Iterable[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the silhouette of a sample of rows against the number of clusters in a cut.

    Distances are by the model's metric. By default the counts run from 2 to about twice the
    model's own, which is marked.
    """
    ax = ax or _new_axes()
    k = model.n_clusters_
    blocks = Blocks(X)
    ids, rows = blocks.sample(2000)
    name = getattr(model, "metric", "euclidean")
    metric = scoring.fitted_metric(blocks, name, getattr(model, "p", 2.0))
    distances = scoring.sample_distances(ids, rows, metric)
    if counts is None:
        most = len(np.unique(rows, axis=0)) - 1
        if hasattr(model, "subcluster_labels_"):
            most = min(most, len(model.subcluster_labels_))
        steps = np.linspace(2, max(2 * k, 12), 19).round().astype(int).tolist()
        counts = [count for count in sorted({*steps, k}) if 2 <= count <= most]
    counts = list(counts)
    scores = []
    for count in counts:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No cut has")  # It leaves a gap in the line.
            cut = model.cut(count)
        labels = as_labels(cut.labels_)[ids] if name == "precomputed" else cut.predict(rows)
        score = scoring.silhouette_without_outliers(distances, labels)
        scores.append(score if cut.n_clusters_ == count else np.nan)
    ax.plot(counts, scores, "o-", color=_PALETTE[0], markersize=4)
    ax.axvline(k, color="black", linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(title="Quality", xlabel="Clusters", ylabel="Silhouette (higher is better)")
    return ax


def overview(
    model: Any, X: Any, labels: Any = None, *, leaf_labels: Iterable[Any] | None = None
) -> Figure:
    """Return a figure of a model's hierarchy, its clusters and their quality, with no window.

    ``labels`` are the rows' clusters, and ``leaf_labels`` name the dendrogram's leaves, of
    which it then draws up to 64.
    """
    figure = Figure(figsize=(15, 4.5), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=(5, 5, 4))
    if hasattr(model, "level_sizes_"):
        levels = [str(level + 1) for level in range(len(model.level_sizes_))]
        left.bar_label(left.bar(levels, model.level_sizes_, log=True), fmt="{:,.0f}")
        left.set(title="Levels", xlabel="Level", ylabel="Clusters")
    else:
        max_leaves = 40 if leaf_labels is None else 64
        dendrogram(model, labels=leaf_labels, max_leaves=max_leaves, ax=left)
    projection(X, model.labels_ if labels is None else labels, ax=middle)
    quality(model, X, ax=right)
    return figure


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
