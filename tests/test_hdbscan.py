"""HDBSCAN against its definition, and against scikit-learn."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust import HDBSCAN
from gpuclust._backends import cpu
from gpuclust._cli.main import main
from gpuclust._hdbscan import reachability
from gpuclust._linkage import boruvka_search
from tests.oracles import host
from tests.samples import SHAPES, col, sample

pytestmark = pytest.mark.filterwarnings("ignore:The default value of `copy`")
BLOBS = make_blobs(600, 3, centers=5, cluster_std=[0.3, 0.5, 0.5, 0.8, 1], random_state=3)[0]


def reachabilities(X, min_samples, alpha=1.0, metric="euclidean", **options):
    distances = cdist(X, X, metric, **options)
    np.fill_diagonal(distances, 0)
    core = np.sort(distances, axis=1)[:, min_samples - 1]
    return np.maximum(distances / alpha, np.maximum.outer(core, core))


def assert_spans(model, weights):
    """Check the height at which every pair of rows meets."""
    expected = hierarchy.linkage(squareform(weights, checks=False), "single")
    found = host(model.linkage_matrix_)
    assert hierarchy.is_valid_linkage(found)
    assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(expected), 1e-9, 1e-14)


def by_definition(weights, min_size):
    """Return labels and GLOSH, from removing all the edges of one weight at a time."""
    heights = np.unique(weights)[::-1]
    exits, lowest = np.zeros(len(weights)), np.zeros(len(weights))

    def follow(members, birth):
        """Return the best total stability at or under a cluster, and the clusters that give it."""
        rows, stability, children, dropped = members, 0.0, [], []
        for height in heights[heights < birth]:
            parts = connected_components(weights[np.ix_(rows, rows)] < height)[1]
            large = [rows[parts == p] for p in np.flatnonzero(np.bincount(parts) >= min_size)]
            gone = rows[np.bincount(parts)[parts] < min_size]
            exits[gone] = height
            dropped += list(gone)
            stability += (1 / height - 1 / birth) * len(gone if len(large) == 1 else rows)
            if len(large) != 1:
                children = [follow(part, height) for part in large]
                break
            rows = large[0]
        lowest[dropped] = exits[members].min()
        below = sum(total for total, _ in children)
        if birth < np.inf and stability >= below:
            return stability, [members]
        return below, [rows for _, chosen in children for rows in chosen]

    labels = np.full(len(weights), -1)
    for label, rows in enumerate(follow(np.arange(len(weights)), np.inf)[1]):
        labels[rows] = label
    return labels, 1 - lowest / exits


def assert_same_clusters(a, b):
    assert_array_equal(a == -1, b == -1)
    assert adjusted_rand_score(a, b) == 1


@pytest.fixture(params=["boxes", "index"])
def either_search(request, monkeypatch):
    if request.param == "index":
        monkeypatch.setattr(cpu, "edge_search_if_boxes_prune", lambda *_: None)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("d", "min_samples"), [(1, 4), (2, 1), (3, 9), (5, 2), (6, 40), (40, 6)])
def test_the_tree_is_a_brute_forces(either_search, shape, d, min_samples):
    X = sample(shape, 330, d)
    assert_spans(HDBSCAN(5, min_samples).fit(X), reachabilities(X, min_samples))


@pytest.mark.parametrize("seed", range(30))
def test_small_tied_inputs_with_any_parameters(either_search, seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 70)
    X = rng.integers(rng.integers(1, 9), size=(n, rng.integers(1, 6))).astype(float)
    min_samples, alpha = rng.integers(1, min(n, 9) + 1), rng.choice([0.5, 1, 2])
    metric = rng.choice(["euclidean", "cityblock", "chebyshev", "sqeuclidean"])
    model = HDBSCAN(3, min_samples, metric=metric, alpha=alpha).fit(X)
    assert_spans(model, reachabilities(X, min_samples, alpha, metric))
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(("shape", "d"), [("mixture", 2), ("grid", 3), ("copies", 9)])
def test_every_backend_gives_the_same_bits(strict, shape, d):
    X = sample(shape, 150, d)
    ours, portable = HDBSCAN().fit(X), HDBSCAN().fit(strict(X))
    for name in ("linkage_matrix_", "labels_", "probabilities_", "outlier_scores_"):
        assert_array_equal(host(getattr(portable, name)), getattr(ours, name))
    assert_array_equal(host(portable.predict(strict(X + 0.3))), ours.predict(X + 0.3))


def test_a_hub_inside_every_core_distance(monkeypatch):
    """The origin is nearer to every row of noise than those are to each other."""
    X = sample("noise", 300, 200)
    X[:24] *= 1e-3
    X[:12, 0] += 15
    X[24:] *= np.linspace(0.9, 1.0, 276)[:, None]
    X[12] = 0
    X[13:24, 1] += 14
    scans, scan = [], boruvka_search._IndexSearch._scan
    monkeypatch.setattr(
        boruvka_search._IndexSearch, "_scan", lambda *a: scans.append(1) or scan(*a)
    )
    monkeypatch.setattr(boruvka_search, "_LONG_LIST", 4)
    assert_spans(HDBSCAN(5).fit(X), reachabilities(X, 5))
    assert scans


def test_neighbours_in_blocks(either_search, monkeypatch):
    monkeypatch.setattr(reachability, "_BLOCK", 1)
    X = sample("copies", 700, 3)
    assert_spans(HDBSCAN(12).fit(X), reachabilities(X, 12))


def test_a_core_distance_that_holds_most_rows(either_search):
    assert_spans(HDBSCAN(5, 540).fit(BLOBS), reachabilities(BLOBS, 540))


VARIANCES = np.array([1.0, 4.0, 0.5])


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *((name, {}) for name in ("cosine", "correlation", "cityblock", "canberra")),
        ("minkowski", {"p": 3}),
        ("seuclidean", {"V": VARIANCES}),
        ("mahalanobis", {"VI": np.diag(VARIANCES) + 0.2}),
        (lambda a, b, scale: scale * abs(a - b).sum(), {"scale": 2}),
    ],
)
def test_metrics(metric, params):
    X = BLOBS[:90]
    model = HDBSCAN(metric=metric, metric_params=params, alpha=1.3, store_centers="both").fit(X)
    assert_spans(model, reachabilities(X, 5, 1.3, metric, **params))
    assert_array_equal(model.predict(X), model.labels_)


def test_precomputed_distances_give_what_their_rows_do():
    distances = cdist(BLOBS, BLOBS)
    given, model = HDBSCAN(metric="precomputed").fit(distances), HDBSCAN().fit(BLOBS)
    assert_array_equal(distances, cdist(BLOBS, BLOBS))
    assert_array_equal(given.labels_, model.labels_)
    new = 1.3 * BLOBS[:50]
    assert_array_equal(given.predict(cdist(new, BLOBS)), model.predict(new))
    assert_allclose(given.score_samples(cdist(new, BLOBS)), model.score_samples(new))


@pytest.mark.parametrize("seed", range(6))
def test_labels_and_glosh_follow_the_definition(seed):
    X = np.unique(np.round(2 * sample("mixture", 90, 2, seed)), axis=0)
    model = HDBSCAN(4, 2 + seed % 3, metric="cityblock").fit(X)
    labels, scores = by_definition(reachabilities(X, 2 + seed % 3, metric="cityblock"), 4)
    assert_same_clusters(model.labels_, labels)
    assert_allclose(model.outlier_scores_, scores, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 60},
        {"allow_single_cluster": True, "min_cluster_size": 400},
        {"allow_single_cluster": True, "min_cluster_size": 400, "cluster_selection_epsilon": 0.5},
    ],
)
def test_without_ties_it_is_scikit_learns(options):
    options = {"min_cluster_size": 8, "min_samples": 1, "store_centers": "both"} | options
    ours, theirs = HDBSCAN(**options).fit(BLOBS), sklearn.cluster.HDBSCAN(**options).fit(BLOBS)
    assert_same_clusters(ours.labels_, theirs.labels_)
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    their_label = [theirs.labels_[ours.labels_ == k][0] for k in range(ours.n_clusters_)]
    assert_allclose(ours.centroids_, theirs.centroids_[their_label])
    assert_allclose(ours.medoids_, theirs.medoids_[their_label])


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_clusters_that_part_below_epsilon_stay_together(method):
    X = (col(0, 10, 40, 50, 200, 210, 1000) + np.array([0, 0.5, 1])).reshape(-1, 1)
    for epsilon, expected in [(0, 7), (9, 7), (9.5, 4), (30, 3), (150, 2), (900, 2)]:
        model = HDBSCAN(3, 1, epsilon, cluster_selection_method=method).fit(X)
        assert (model.n_clusters_, model.labels_.min()) == (expected, 0)
    assert model.set_params(allow_single_cluster=True).fit(X).n_clusters_ == 1


def test_with_ties_it_is_near_scikit_learns():
    ours, theirs = HDBSCAN(15).fit(BLOBS), sklearn.cluster.HDBSCAN(15).fit(BLOBS)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) >= 0.98
    for distance in (0.3, 0.8, 4):
        assert_same_clusters(ours.dbscan_clustering(distance), theirs.dbscan_clustering(distance))


@pytest.mark.parametrize("shape", ["mixture", "copies", "noise"])
def test_the_order_of_the_rows_changes_nothing(shape):
    X = np.round(sample(shape, 900, 2), 1)
    order = np.random.default_rng(1).permutation(len(X))
    model, shuffled = HDBSCAN(8).fit(X), HDBSCAN(8).fit(X[order])
    for name in ("labels_", "probabilities_", "outlier_scores_"):
        assert_array_equal(getattr(shuffled, name), getattr(model, name)[order])
    assert_same_clusters(shuffled.cut(height=0.2).labels_, model.cut(height=0.2).labels_[order])


def test_a_bridge_between_two_clusters_is_in_neither():
    X = col(0, 1, 2, 3, 10, 17, 18, 19, 20)
    model = HDBSCAN(3).fit(X)
    assert_same_clusters(model.labels_, np.array([0, 0, 0, 0, -1, 1, 1, 1, 1]))
    assert_same_clusters(model.cut(2).labels_, model.labels_)


def test_copies_do_not_make_outliers_of_their_neighbours():
    X = np.concatenate([BLOBS, np.repeat(BLOBS[:1], 50_000, axis=0)])
    model = HDBSCAN(15).fit(X)
    assert (model.labels_[600:] == 0).all()
    assert (model.probabilities_[model.labels_ >= 0] > 0).all()
    assert model.outlier_scores_.max() < 1
    assert (HDBSCAN().fit_predict(np.ones((20, 3))) == -1).all()
    assert (HDBSCAN(allow_single_cluster=True).fit_predict(np.ones((20, 3))) == 0).all()


def test_a_cut_between_equal_merges_keeps_every_cluster():
    """Two clusters also remain far lower, where the third has faded into noise."""
    X = np.array([0, 1, 2, 3, 13, 14, 15, 16, 26, 28, 30, 32.0])[:, None]
    labels = HDBSCAN(3, 1).fit(X).cut(2).labels_
    assert_array_equal(np.sort(np.bincount(labels + 1)), [0, 4, 8])


def test_cuts_and_new_rows():
    model = HDBSCAN(15, store_centers="centroid").fit(BLOBS)
    labels = model.labels_.copy()
    assert_array_equal(model.predict(model.centroids_), np.arange(model.n_clusters_))
    assert model.predict([[99.0, 99.0, 99.0]]) == -1
    assert_allclose(model.score_samples(BLOBS + 1), -cdist(BLOBS + 1, BLOBS).min(axis=1))
    for k in (1, 2, 4):
        twin = model.cut(k)
        assert twin.n_clusters_ == k
        assert np.bincount(twin.labels_[twin.labels_ >= 0]).min() >= 15
        assert_array_equal(twin.predict(BLOBS), twin.labels_)
    expected = gpuclust.cut(model.linkage_matrix_, height=0.7, min_cluster_size=15)
    assert_array_equal(model.cut(height=0.7).labels_, expected)
    with pytest.warns(UserWarning, match="No cut has n_clusters=30"):
        model.cut(30)
    assert_array_equal(model.labels_, labels)


@pytest.mark.parametrize(
    "options",
    [{"store_centers": "both"}, {"metric": "seuclidean", "metric_params": {"V": VARIANCES}}],
)
def test_saving(tmp_path, options):
    fitted = HDBSCAN(15, **options).fit(BLOBS)
    for model in (fitted, fitted.cut(3), fitted.cut(height=0)):
        gpuclust.save(model, tmp_path / "model")
        loaded = gpuclust.load(tmp_path / "model")
        assert vars(loaded).keys() == vars(model).keys()
        for name in vars(model):
            if name.endswith("_"):
                assert_array_equal(getattr(loaded, name), getattr(model, name))
        assert_array_equal(loaded.predict(1.4 * BLOBS), model.predict(1.4 * BLOBS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_cluster_size": 1}, "min_cluster_size"),
        ({"min_samples": 601}, "min_samples=601 is more than the number of rows"),
        ({"alpha": 0}, "alpha"),
        ({"cluster_selection_method": "best"}, "cluster_selection_method must be one of"),
        ({"cluster_selection_epsilon": -1}, "cluster_selection_epsilon"),
        ({"store_centers": "both", "metric": "precomputed"}, "store_centers needs rows"),
        ({"metric_params": {"w": 1}}, "cannot take"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 2]}}, "shape"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        HDBSCAN(**options).fit(BLOBS)


def test_the_command(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("in.csv", BLOBS, "%.17g", ",", header="a,b,c", comments="")
    model = HDBSCAN(15, 4, metric="minkowski", p=1).fit(BLOBS)
    cluster = "cluster", "in.csv", "--method", "hdbscan", "-o", "out.csv"
    options = "--min-cluster-size", 15, "--min-samples", 4, "--metric", "minkowski", "--p", 1

    def written():
        return np.genfromtxt("out.csv", None, delimiter=",", names=True)["cluster"]

    summary = command(*cluster, *options, "--save", "m", "--tree", "t.npy", "--plot", "p.png")
    assert summary["n_outliers"] == (model.labels_ == -1).sum()
    assert_array_equal(written(), model.labels_)
    assert_array_equal(np.load("t.npy"), model.linkage_matrix_)
    command("predict", "m", "in.csv", "-o", "out.csv")
    assert_array_equal(written(), model.labels_)
    assert command(*cluster, *options, "-k", 2)["n_clusters"] == 2
    command(*cluster, *options, "--height", 1)
    assert_array_equal(written(), model.cut(height=1).labels_)
    all_noise = command(*cluster, "--min-cluster-size", 400, "--plot", "p.png")
    assert (all_noise["n_clusters"], all_noise["n_outliers"]) == (0, len(BLOBS))
    assert "does not apply" in command(*cluster, "--linkage", "ward")
    assert main([*cluster, "--min-cluster-size", "400"]) == 0
