import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from gpuclust import ClusterFeatures, merge_costs
from tests.oracles import height, host, sse
from tests.samples import sample

LABELS = np.arange(60) % 7


@pytest.mark.parametrize("shape", ["noise", "offset"])
def test_summaries_equal_their_definitions(asarray, shape):
    X = sample(shape, 60, 3)
    features = ClusterFeatures.from_rows(asarray(X), asarray(LABELS))
    groups = [X[c == LABELS] for c in range(7)]
    assert_allclose(host(features.mean), [rows.mean(axis=0) for rows in groups], rtol=1e-12)
    assert_allclose(host(features.sse), [sse(rows) for rows in groups], rtol=1e-12)
    assert_allclose(host(features.radius) ** 2, [sse(rows) / len(rows) for rows in groups])
    assert_allclose(host(features.variance), [sse(rows) / (len(rows) - 1) for rows in groups])
    assert_allclose(host(features.diameter) ** 2, [np.mean(pdist(rows) ** 2) for rows in groups])
    merged = features[:2].merge(features[[4, 5]])
    assert_allclose(host(merged.sse), [sse(np.vstack(groups[c::4])) for c in range(2)], rtol=1e-12)


def test_weights_equal_repeated_rows():
    X, weight = sample("noise", 60, 2), np.arange(60) % 3
    ours = ClusterFeatures.from_rows(X, LABELS.astype(str), sample_weight=weight)
    repeated = ClusterFeatures.from_rows(np.repeat(X, weight, axis=0), np.repeat(LABELS, weight))
    for name in ("count", "mean", "sse"):
        assert_allclose(getattr(ours, name), getattr(repeated, name))


@pytest.mark.parametrize("method", ["ward", "centroid", "inter", "intra", "density", "linear_sum"])
def test_costs_equal_their_definitions(asarray, method):
    X = sample("noise", 60, 3)
    features = ClusterFeatures.from_rows(asarray(X), LABELS)
    groups = [dict.fromkeys(np.flatnonzero(c == LABELS), 1.0) for c in range(7)]
    expected = np.array([[height(method, X, a, b) for b in groups[3:]] for a in groups[:3]])
    expected = {"ward": expected**2 / 2, "centroid": expected**2}.get(method, expected)
    assert_allclose(host(merge_costs(features[:3], features[3:], linkage=method)), expected)
    square = host(merge_costs(features, linkage=method))
    assert (square == square.T).all()


def test_features_given_by_hand_are_checked_and_copied():
    mean = np.array([[0.0], [3.0]])
    features = ClusterFeatures([1, 2], mean, [0, 1])
    mean[:] = 0
    assert merge_costs(features)[0, 1] == 6
    with pytest.raises(ValueError, match="above 0"):
        ClusterFeatures([1, 0], mean, [0, 1])
    with pytest.raises(ValueError, match="Unknown linkage 'single'"):
        merge_costs(features, linkage="single")
