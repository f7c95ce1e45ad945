from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import precision_recall_fscore_support

from gpuclust import ClusterFeatures, metrics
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
