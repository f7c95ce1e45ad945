import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import StreamingHAC, linkage, metrics
from gpuclust._core.clusters import empty_clusters, from_rows, subset
from gpuclust._core.criteria import WARD, Criterion
from gpuclust._streaming import small_window, windowed_hac
from tests.oracles import assert_same_tree, host, naive_window, sse
from tests.samples import sample

LINKAGES = ["ward", "centroid", "density", "intra", "inter", "linear_sum"]


@pytest.mark.parametrize("method", LINKAGES)
def test_equals_the_papers_algorithm(method):
    X = sample("mixture", 70, 3)
    features = StreamingHAC(3, linkage=method, min_window=5, max_window=9).fit(X).cluster_features_
    groups = sorted(naive_window(X, method, 5, 9, 3), key=lambda rows: X[rows, 0].mean())
    order = np.argsort(features.mean[:, 0])
    assert features.count[order].tolist() == [len(rows) for rows in groups]
    assert_allclose(features.mean[order], [X[rows].mean(axis=0) for rows in groups])
    assert_allclose(features.sse[order], [sse(X[rows]) for rows in groups], atol=1e-12)


@pytest.mark.parametrize("method", LINKAGES)
def test_a_window_that_holds_everything_is_batch_linkage(method):
    X = sample("mixture", 150, 4)
    assert_same_tree(StreamingHAC(linkage=method).fit(X).linkage_matrix_, linkage(X, method))


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("shape", ["mixture", "copies", "grid", "offset"])
def test_large_windows_give_the_same(asarray, large_routes, monkeypatch, method, shape):
    X, model = sample(shape, 150, 3), StreamingHAC(linkage=method, min_window=20, max_window=50)
    small = model.fit(X).subcluster_features_
    monkeypatch.setattr(windowed_hac, "SMALL", 0)
    large = model.fit(asarray(X)).subcluster_features_
    for name in ("count", "mean", "sse"):
        assert_array_equal(host(getattr(large, name)), getattr(small, name))


def hard_for_float32(name):
    X = sample("mixture", 700, 20)
    if name == "outlier":
        X[0] = 1e20
    elif name == "two far groups":
        X[::2] += 1e9
    elif name == "growing":
        X *= np.logspace(-30, 30, len(X))[:, None]
    return X


@pytest.mark.parametrize("method", LINKAGES)
@pytest.mark.parametrize("name", ["outlier", "two far groups", "growing"])
def test_float32_decides_nothing_in_a_small_window(monkeypatch, method, name):
    X, model = hard_for_float32(name), StreamingHAC(linkage=method, min_window=30, max_window=130)
    weight = np.random.default_rng(0).integers(1, 9, len(X))
    small = model.fit(X, sample_weight=weight).subcluster_centers_
    monkeypatch.setattr(windowed_hac, "SMALL", 0)
    assert_array_equal(model.fit(X, sample_weight=weight).subcluster_centers_, small)


def test_an_outlier_loosens_no_other_bound():
    held = subset(from_rows(hard_for_float32("outlier")), np.arange(100))
    work = small_window.workspace(held, Criterion(WARD))
    assert small_window.merge_down(work, 50)
    assert work.columns.terms[small_window.ERROR_BOUND, work.columns.place[1:50]].max() < 1e-4


@pytest.mark.parametrize(
    ("name", "k", "least", "method", "variance", "intra"),
    [
        ("wine", 3, 178, "density", 15254.4, 33747.37),
        ("wine", 3, 178, "intra", 15254.4, 33747.37),
        ("wine", 3, 178, "inter", 15498.6, 48626.76),
        ("wine", 3, 178, "linear_sum", 70641.1, 190664.8),
        ("wine", 3, 10, "density", 15178.6, 33073.7),
        ("wine", 3, 10, "intra", 16602.1, 30467.98),
        ("wine", 3, 10, "inter", 15550.5, 33936.81),
        ("wine", 3, 10, "linear_sum", 79634.1, 136979),
        ("wdbc", 2, 569, "density", 225340, 190944.1),
        ("wdbc", 2, 569, "intra", 235097, 216310.3),
        ("wdbc", 2, 569, "inter", 355912, 559713.2),
        ("wdbc", 2, 7, "density", 266866, 277993.5),
        ("wdbc", 2, 7, "ward", 224131, 181388.7),
        ("iris_uci", 3, 10, "density", 0.534, 1.109),
        ("abalone", 29, 90, "density", 0.0161, 0.01673),
        ("covtype", 7, 25, "density", 2.13e6, 3.10e6),
        ("covtype", 7, 25, "ward", 1.06e6, 1.74e6),
    ],
)
def test_the_reference_values(dataset, name, k, least, method, variance, intra):
    model = StreamingHAC(k, linkage=method, min_window=least, compute_labels=False)
    features = model.fit(dataset(name)[0]).cluster_features_
    found = metrics.mean_variance(features), metrics.mean_intra_distance(features)
    assert_allclose(found, (variance, intra), rtol=1e-5 if name in ("wine", "wdbc") else 5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_window": 5, "max_window": 5}, "min_window < max_window"),
        ({"n_clusters": 6, "min_window": 5}, "n_clusters <= min_window"),
        ({"linkage": "single"}, "Unknown linkage"),
        ({"linkage": "density", "half_life": 10}, "takes no half_life"),
        ({"half_life": 0.5}, "at least 1"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        StreamingHAC(**options).fit(sample("noise", 20, 2))


@pytest.mark.parametrize("value", [1e200, np.inf, np.nan])
def test_a_window_refuses_costs_that_are_not_finite(value):
    with pytest.raises(ValueError, match="overflow"):
        windowed_hac.Window("ward", 2, 4, empty_clusters(0, 2)).insert(
            from_rows(sample("noise", 9, 2) * value)
        )


def test_density_at_the_edge_of_the_range():
    X, model = sample("noise", 5000, 2) * 1e59, StreamingHAC(linkage="density", min_window=5)
    assert np.isfinite(model.fit(X, sample_weight=2.0**53).linkage_matrix_).all()
    with pytest.raises(ValueError, match="at most 2"):
        model.fit(X, sample_weight=1e30)


def test_density_refuses_fractional_weights():
    with pytest.raises(ValueError, match="whole weights"):
        StreamingHAC(linkage="density").fit(sample("noise", 4, 2), sample_weight=[1, 1, 0.5, 1])
