import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from gpuclust import Birch, ClusterFeatures, linkage, metrics
from gpuclust._birch import batch_summary
from gpuclust._birch.cf_tree import Limits
from gpuclust._birch.tree_summary import NO_CAP, TreeSummary
from gpuclust._core.clusters import from_rows
from tests.oracles import assert_same_tree, brute_neighbors, canonical, host, sse
from tests.samples import SHAPES, sample


@pytest.fixture(params=["tree", "batch"])
def algorithm(request, monkeypatch):
    monkeypatch.setattr(batch_summary, "_FOUNDERS", 64)
    return request.param


@pytest.mark.parametrize(("d", "threshold"), [(2, 0.2), (5, 0.9), (20, 3.3)])
@pytest.mark.parametrize("branching", [3, 16, 50])
def test_finds_scikit_learns_subclusters(d, threshold, branching):
    X = sample("mixture", 1500, d)
    options = {"threshold": threshold, "branching_factor": branching, "n_clusters": None}
    ours, theirs = Birch(**options).fit(X), sklearn.cluster.Birch(**options).fit(X)
    a, b = (np.argsort(model.subcluster_centers_[:, 0]) for model in (ours, theirs))
    assert_allclose(ours.subcluster_centers_[a], theirs.subcluster_centers_[b], atol=1e-9)
    assert_array_equal(canonical(ours.labels_), canonical(theirs.labels_))
    assert_allclose(ours.transform(X[:50])[:, a], theirs.transform(X[:50])[:, b], atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [2, 12])
def test_the_summary_is_true_and_within_its_limits(algorithm, shape, d):
    X = sample(shape, 4000, d)
    model = Birch(max_subclusters=100, algorithm=algorithm).fit(X)
    held = model.subcluster_features_
    assert min(len(np.unique(X, axis=0)), 5) <= len(held) <= 100
    assert held.count.sum() == len(X)
    assert (held.radius <= model.threshold_ * (1 + 1e-9)).all()
    assert_allclose(model.cut(1).cluster_features_.sse, sse(X))
    nearest = brute_neighbors(X, model.subcluster_centers_)[0]
    assert_array_equal(model.labels_, model.subcluster_labels_[nearest])
    assert_array_equal(model.cut(len(held)).labels_, nearest)


@pytest.mark.parametrize("options", [{"threshold": 1.2}, {"max_subclusters": 40, "refine": 2}])
def test_batch_gives_the_same_on_every_backend(asarray, monkeypatch, options):
    monkeypatch.setattr(batch_summary, "_FOUNDERS", 64)
    X, model = sample("mixture", 600, 4), Birch(algorithm="batch", scale="standard", **options)
    centres, labels = model.fit(X).subcluster_centers_, model.labels_
    assert_array_equal(host(model.fit(asarray(X)).subcluster_centers_), centres)
    assert_array_equal(host(model.labels_), labels)
    assert_allclose(host(model.transform(asarray(X))), model.transform(X))


def test_auto_chooses_by_the_parameters_and_the_columns():
    def chosen(d, **options):
        return type(Birch(**options)._empty_stream(d).summary).__name__

    assert chosen(127) == chosen(1024, threshold=0.5) == "TreeSummary"
    assert chosen(384, half_life=500) == chosen(384, max_subclusters=100) == "TreeSummary"
    assert chosen(128) == chosen(64, max_subclusters=10_000) == "BatchSummary"


def test_the_default_in_many_columns_does_not_depend_on_the_batches(monkeypatch):
    monkeypatch.setattr("gpuclust._estimators.birch.block_rows", lambda d: 5000)
    X, stream = sample("mixture", 12_000, 128), Birch(n_clusters=7)
    for batch in np.split(X, [1, 700, 5001, 11_000]):
        stream.partial_fit(batch)
    model = Birch(n_clusters=7).fit(X)
    assert_array_equal(stream.subcluster_centers_, model.subcluster_centers_)
    nearest = cdist(X[:2000], model.subcluster_centers_).argmin(axis=1)
    assert_array_equal(model.labels_[:2000], model.subcluster_labels_[nearest])
    tree = Birch(n_clusters=7, algorithm="tree").fit(X)
    assert_allclose(model.cluster_features_.sse.sum(), tree.cluster_features_.sse.sum())


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 2**17), ("f8", 2**33)])
def test_offset(algorithm, dtype, offset):
    X = (np.arange(0, 80, 2)[:, None] + offset).astype(dtype)
    assert len(Birch(threshold=0.5, algorithm=algorithm).fit(X).subcluster_centers_) == 40


def test_the_default_threshold_suits_any_scale(algorithm):
    X, model = sample("mixture", 6000, 3), Birch(n_clusters=7, algorithm=algorithm)
    assert_array_equal(model.fit(X).labels_, model.fit(X * 2.0**-10).labels_)


def test_the_global_step_weighs_subclusters_by_mass():
    rng = np.random.default_rng(0)
    X = 0.1 * rng.normal(size=(2005, 2))
    X[1000:2000, 0] += 5
    X[2000:, 1] += 30
    for how in ("hierarchical", "kmeans"):
        labels = Birch(threshold=0.5, n_clusters=2, global_clustering=how).fit_predict(X)
        assert canonical(labels[:2000]).tolist() == [0] * 1000 + [1] * 1000


@pytest.mark.parametrize(
    ("method", "metric"),
    [("average", "euclidean"), ("single", "cityblock"), ("complete", "canberra"), ("ward", "l2")],
)
def test_any_linkage_and_metric(method, metric):
    model = Birch(threshold=0.8, linkage=method, metric=metric).fit(sample("mixture", 500, 3))
    held = model.subcluster_features_
    expected = linkage(held.mean, method, metric, sample_weight=held.count)
    assert_same_tree(model.linkage_matrix_, expected)


def test_a_clusterer_for_the_global_step_and_no_data():
    X = sample("far", 300, 3)
    model = Birch(threshold=1e-3, n_clusters=None).partial_fit(X)
    assert model.n_clusters_ == len(model.subcluster_centers_) > 7
    model.set_params(n_clusters=sklearn.cluster.DBSCAN(1.0, min_samples=2)).partial_fit()
    assert model.n_clusters_ == len(model.cluster_features_) == 7


def test_sparse_input():
    X = np.where(sample("noise", 300, 6) > 1, sample("noise", 300, 6, seed=1), 0)
    model = Birch().fit(scipy.sparse.coo_array(X))
    assert_array_equal(model.labels_, Birch().fit(X).labels_)
    assert_array_equal(model.predict(scipy.sparse.csc_matrix(X)), model.labels_)


def test_scaling():
    X = np.column_stack([sample("mixture", 5000, 2) * [1, 1e4], np.full(5000, 3.0)])
    model = Birch(scale="minmax").fit(X)
    assert_allclose([model.offset_, model.scale_], [X.min(0), [*np.ptp(X, axis=0)[:2], 1]])
    assert_array_equal(model.labels_, Birch().fit((X - model.offset_) / model.scale_).labels_)
    assert_allclose(model.cut(1).cluster_centers_[0], X.mean(axis=0))
    stream = Birch(scale="standard").partial_fit(X)
    assert_allclose(stream.scale_[:2], X[:4096, :2].std(axis=0))
    with pytest.raises(ValueError, match="scaled differently"):
        stream.merge(model)


@pytest.mark.parametrize("spread", [1e-80, 1e-160, 1e-320])
@pytest.mark.parametrize("n", [1, 3000])
def test_rows_that_scale_out_of_range_are_refused(algorithm, spread, n):
    model = Birch(scale="minmax", algorithm=algorithm).fit([[0, 0], [spread, 1], [0, 2]])
    for call in (model.partial_fit, model.predict, model.transform):
        with pytest.raises(ValueError, match="After scaling"):
            call(sample("noise", n, 2))
    assert model.partial_fit([[0, 3]]).subcluster_features_.count.sum() == 4


def test_a_variance_that_underflows_is_refused():
    with pytest.raises(ValueError, match="cannot be standardised"):
        Birch(scale="standard").fit([[0, 0], [1e-170, 1], [0, 2]])


@pytest.mark.parametrize("value", [1e200, np.inf, np.nan])
@pytest.mark.parametrize("balanced", [False, True])
def test_the_tree_stays_a_tree_when_costs_are_not_finite(value, balanced):
    X = sample("noise", 600, 2)
    X[::3] *= value
    summary = TreeSummary.empty(2, Limits(0.0, 0.0, 3, NO_CAP, 1, balanced))
    summary.insert(from_rows(X))
    assert summary.subclusters().weight.sum() == len(X)
    assert summary.tree.size.max() <= 3


def test_refining_is_lloyds_iteration():
    X = sample("noise", 800, 3)
    centres = Birch(threshold=1.0, n_clusters=4).fit(X).cluster_centers_
    for passes in (1, 2, 3):
        model = Birch(threshold=1.0, n_clusters=4, refine=passes).fit(X)
        assert_array_equal(model.labels_, cdist(X, centres).argmin(axis=1))
        assert_array_equal(model.predict(X), model.labels_)
        centres = ClusterFeatures.from_rows(X, model.labels_).mean
        assert_allclose(model.cluster_centers_, centres)
    assert_array_equal(model.cut(4).labels_, Birch(threshold=1.0, n_clusters=4).fit(X).labels_)


@pytest.mark.parametrize(
    ("name", "low", "high", "accuracy"),
    [("bcw_original", 0.39, 0.42, 0.96), ("wdbc", 0.28, 0.32, 0.92)],
)
def test_the_thesis(dataset, name, low, high, accuracy):
    X, y = dataset(name)
    options = {"scale": "minmax", "threshold": "isodata", "n_clusters": 2, "refine": 1}
    models = [Birch(random_state=seed, **options).fit(X) for seed in range(20)]
    assert all(low < model.threshold_ < high for model in models)
    assert np.median([metrics.matched_accuracy(y, model.labels_) for model in models]) >= accuracy


def test_a_deep_tree_pickles_and_resumes():
    X, options = 10 * sample("noise", 3000, 2), {"threshold": 1e-6, "branching_factor": 4}
    halfway = pickle.loads(pickle.dumps(Birch(**options).partial_fit(X[:1500])))
    whole = Birch(**options).fit(X).subcluster_centers_
    assert len(whole) == 3000
    assert_array_equal(halfway.partial_fit(X[1500:]).subcluster_centers_, whole)


def test_many_dimensions_do_not_collapse_the_summary(algorithm):
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=20_000)
    X = 2 * rng.normal(size=(20, 100))[y] + rng.normal(size=(20_000, 100))
    model = Birch(n_clusters=20, max_subclusters=400, algorithm=algorithm).fit(X)
    assert adjusted_rand_score(y, model.labels_) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": -1},
        {"threshold": "big"},
        {"branching_factor": 1},
        {"max_subclusters": 2},
        {"scale": "log"},
        {"refine": -1},
        {"algorithm": "fast"},
        {"global_clustering": "ward"},
        {"device": "gpu"},
    ],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Birch(**options).fit(sample("noise", 20, 2))
