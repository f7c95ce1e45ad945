"""The measures that the papers report and scikit-learn lacks."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

from gpuclust._api import scoring
from gpuclust._api.features import ClusterFeatures, as_labels
from gpuclust._backends.memory import require
from gpuclust._backends.transfer import clusters_to_host
from gpuclust._core.clusters import Clusters
from gpuclust._core.metrics import MetricLike
from gpuclust._validation.blocks import Blocks

__all__ = [
    "MatchedScores",
    "matched_accuracy",
    "matched_scores",
    "mean_intra_distance",
    "mean_variance",
    "sampled_silhouette",
]


class MatchedScores(NamedTuple):
    """Agreement with true classes, once each is paired with one cluster."""

    accuracy: float
    precision: float
    recall: float
    f_score: float


def matched_scores(labels_true: Any, labels: Any, *, positive: Any = None) -> MatchedScores:
    """Score clusters as a classifier, under the one-to-one matching that is right most often.

    Parameters
    ----------
    labels_true, labels : arrays of shape (n,)
        Classes and clusters. Rows of an unmatched class or cluster count as wrong.
    positive : optional
        The class whose precision, recall and F-score to give. By default, each is the plain
        mean over the classes.

    Examples
    --------
    >>> matched_scores(["a", "a", "b", "b"], [1, 1, 1, 0], positive="b")
    MatchedScores(accuracy=0.75, precision=1.0, recall=0.5, f_score=0.6666666666666666)
    """
    truth = as_labels(labels_true)
    if len(truth) == 0:
        raise ValueError("There are no labels to score.")
    classes, truth = np.unique(truth, return_inverse=True)
    sparse = contingency_matrix(truth, as_labels(labels, len(truth)), sparse=True)
    require(16 * len(classes) * sparse.shape[1], None, "Matching so many classes and clusters")
    table = sparse.toarray()
    rows, columns = linear_sum_assignment(table, maximize=True)
    hits, claimed, sizes = np.zeros(len(classes)), np.zeros(len(classes)), table.sum(axis=1)
    hits[rows], claimed[rows] = table[rows, columns], table.sum(axis=0)[columns]
    scores = np.stack([hits / np.maximum(claimed, 1), hits / sizes, 2 * hits / (claimed + sizes)])
    if positive is not None:
        if positive not in classes.tolist():
            raise ValueError(f"positive={positive!r} is not one of the true classes.")
        scores = scores[:, [classes.tolist().index(positive)]]
    return MatchedScores(float(hits.sum() / len(truth)), *scores.mean(axis=1).tolist())


def matched_accuracy(labels_true: Any, labels: Any) -> float:
    """Return the share of rows that are right under the best matching of clusters to classes."""
    return matched_scores(labels_true, labels).accuracy


def mean_variance(X: Any, labels: Any = None) -> float:
    """Return the mean over clusters of ``sse / (n - 1)``, which is 0 for a single row.

    Takes rows and their labels, or :class:`~gpuclust.ClusterFeatures` alone.

    Examples
    --------
    >>> mean_variance([[0.0], [2.0], [9.0]], [0, 0, 1])
    1.0
    """
    count, _, _, sse, _ = _clusters(X, labels)
    return float(np.sum(sse[count > 1] / (count[count > 1] - 1)) / len(count))


def mean_intra_distance(X: Any, labels: Any = None) -> float:
    """Return the mean squared distance over all pairs of rows that share a cluster.

    Takes rows and their labels, or :class:`~gpuclust.ClusterFeatures` alone.

    Examples
    --------
    >>> mean_intra_distance([[0.0], [2.0], [9.0]], [0, 0, 1])
    4.0
    """
    count, _, _, sse, _ = _clusters(X, labels)
    pairs = np.sum(count * np.maximum(count - 1, 0)) / 2
    return float(count @ sse / pairs) if pairs else 0.0


def sampled_silhouette(
    X: Any,
    labels: Any,
    sample_size: int = 2000,
    *,
    metric: MetricLike = "euclidean",
    p: float = 2.0,
) -> float:
    """Return the silhouette of a repeatable sample of rows, read a block at a time.

    ``metric`` and ``p`` are as for the estimators, ``"precomputed"`` included. The result is NaN
    if the sample has one cluster, or none of two rows.
    """
    blocks = Blocks(X)
    measure = scoring.fitted_metric(blocks, metric, p)
    scoring.keep_sparse_if_served(blocks, measure)
    ids, rows = blocks.sample(sample_size)
    distances = scoring.sample_distances(ids, rows, measure)
    return scoring.silhouette(distances, as_labels(labels, blocks.n)[ids])


def _clusters(X: Any, labels: Any) -> Clusters:
    if isinstance(X, ClusterFeatures) != (labels is None):
        raise ValueError("Give rows and their labels, or ClusterFeatures alone.")
    return clusters_to_host((X if labels is None else ClusterFeatures.from_rows(X, labels))._exact)
