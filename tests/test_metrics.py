from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import precision_recall_fscore_support, silhouette_score

from gpuclust import ClusterFeatures, describe, metrics
from tests.samples import sample


def test_matched_scores_are_those_of_the_best_relabelling(asarray):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=200)
    labels = np.where(rng.random(200) < 0.6, (truth + 1) % 4, rng.integers(4, size=200))
    relabelled = (np.array(order)[labels] for order in permutations(range(4)))
    best = max(relabelled, key=lambda guess: np.mean(guess == truth))
    expected = precision_recall_fscore_support(truth, best, average="macro")[:3]
    scores = metrics.matched_scores(asarray(truth), asarray(labels))
    assert scores == pytest.approx((np.mean(best == truth), *expected))


def test_unmatched_clusters_and_classes_are_wrong():
    assert metrics.matched_accuracy([0, 0, 0, 0], [0, 0, 1, 2]) == 0.5
    assert metrics.matched_scores(["a", "a", "b"], [5, 5, 5], positive="b") == (2 / 3, 0, 0, 0)
    with pytest.raises(ValueError, match="shape"):
        metrics.matched_accuracy([0, 1], [0])


def test_spread_measures_equal_their_definitions():
    X, labels = sample("offset", 60, 3), np.arange(60) % 7
    groups = [X[labels == label] - X[0] for label in range(7)]
    variance = np.mean([group.var(axis=0, ddof=1).sum() for group in groups])
    pairs = np.concatenate([pdist(group, "sqeuclidean") for group in groups])
    assert metrics.mean_variance(X, labels) == pytest.approx(variance)
    features = ClusterFeatures.from_rows(X, labels)
    assert metrics.mean_intra_distance(features) == pytest.approx(pairs.mean())


METRICS = "euclidean sqeuclidean cosine correlation seuclidean mahalanobis cityblock chebyshev"


@pytest.mark.parametrize("metric", [*METRICS.split(), "minkowski", "canberra", "precomputed"])
def test_the_silhouette_and_central_rows_follow_the_metric(metric, monkeypatch):
    monkeypatch.setattr("gpuclust._validation.blocks.BLOCK", 200)
    X, labels = sample("noise", 90, 4) * [1, 2, 3, 4] + 1, np.arange(90) % 3
    options = {
        "minkowski": {"p": 3},
        "seuclidean": {"V": X.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))},
    }.get(metric, {})
    distances = squareform(pdist(X, metric.replace("precomputed", "cosine"), **options))
    given = distances if metric == "precomputed" else X
    score = metrics.sampled_silhouette(given, labels, metric=metric, p=3)
    assert score == pytest.approx(silhouette_score(distances, labels, metric="precomputed"))
    for label, central in enumerate(describe(given, labels, metric=metric, p=3).central_rows):
        rows = np.flatnonzero(labels == label)
        if metric in ("canberra", "precomputed"):
            costs = distances[np.ix_(rows, rows)].sum(axis=1)
        else:
            costs = cdist([X[rows].mean(axis=0)], X[rows], metric, **options)[0]
        assert central.tolist() == rows[np.argsort(costs)[:3]].tolist()


@pytest.mark.parametrize("triangle", [np.triu, np.tril])
def test_one_triangle_scores_as_the_whole_matrix(triangle):
    whole, labels = squareform(pdist(sample("noise", 30, 3))), np.arange(30) % 3
    for measure in (metrics.sampled_silhouette, lambda *a, **k: describe(*a, **k).central_rows):
        expected = measure(whole, labels, metric="precomputed")
        assert measure(triangle(whole), labels, metric="precomputed") == pytest.approx(expected)
