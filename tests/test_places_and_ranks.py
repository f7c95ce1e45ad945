"""The haversine and spearman metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.stats import rankdata, spearmanr
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.metrics.pairwise import haversine_distances

import gpuclust
from gpuclust import FINCH, HDBSCAN, AgglomerativeClustering, Birch, linkage, nearest_neighbors
from gpuclust._backends.transfer import to_host
from gpuclust._core.ranks import centred_ranks
from gpuclust._core.sphere import on_sphere
from gpuclust.metrics import sampled_silhouette

each_metric = pytest.mark.parametrize("metric", ["haversine", "spearman"])


def rows_and_distances(metric, n=120):
    rng = np.random.default_rng(0)
    if metric == "haversine":
        X = rng.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (n, 2))
        return X, haversine_distances(X)
    X = rng.integers(0, 25, (n, 60)).astype(float)
    distances = 1 - spearmanr(X, axis=1).statistic
    np.fill_diagonal(distances, 0)
    return X, distances


def islands():
    """Return places in three groups: across the date line, around the pole, and neither."""
    rng = np.random.default_rng(0)
    classes = np.arange(150) % 3
    places = np.array([[0, np.pi], [1.5, 0], [-0.5, 1]])[classes] + rng.normal(0, 0.01, (150, 2))
    places[classes == 1, 1] = rng.uniform(-np.pi, np.pi, 50)
    places[:, 1] = (places[:, 1] + np.pi) % (2 * np.pi) - np.pi
    return places, classes


def test_transforms_are_right_and_alike_on_every_backend(asarray):
    rng = np.random.default_rng(0)
    latitude, longitude = rng.uniform([-np.pi / 2, -2 * np.pi], [np.pi / 2, 2 * np.pi], (500, 2)).T
    places = np.column_stack([latitude, longitude])
    radius = np.cos(latitude)
    expected = [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
    assert_allclose(on_sphere(places).T, expected, rtol=0, atol=1e-15)
    assert_array_equal(to_host(on_sphere(asarray(places))), on_sphere(places))
    X = rng.integers(0, 5, (20, 9)).astype(float)
    assert_array_equal(to_host(centred_ranks(asarray(X))), rankdata(X, axis=1) - 5)


@each_metric
def test_neighbors(metric, asarray):
    X, distances = rows_and_distances(metric, 40)
    np.fill_diagonal(distances, np.inf)
    ids, found = map(to_host, nearest_neighbors(asarray(X), metric=metric))
    assert_array_equal(ids, distances.argmin(axis=1))
    assert_allclose(found, distances.min(axis=1))


@each_metric
@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted"])
def test_trees_are_scipys(metric, method, any_route):
    X, distances = rows_and_distances(metric)
    expected = hierarchy.linkage(squareform(distances, checks=False), method)
    assert_allclose(linkage(X, method, metric), expected)
    assert_allclose(linkage(X, method, metric, memory_budget=3e4), expected)


@each_metric
def test_predict_saving_and_silhouette(metric, tmp_path):
    X, distances = rows_and_distances(metric)
    for model in (FINCH(5), AgglomerativeClustering(5, linkage="average")):
        gpuclust.save(model.set_params(metric=metric).fit(X[:90]), tmp_path / "model")
        opened = gpuclust.load(tmp_path / "model")
        assert_array_equal(
            opened.predict(X[90:]), model.labels_[distances[90:, :90].argmin(axis=1)]
        )
        assert_array_equal(opened.cut(3).labels_, model.cut(3).labels_)
    expected = silhouette_score(distances[:90, :90], model.labels_, metric="precomputed")
    assert_allclose(sampled_silhouette(X[:90], model.labels_, metric=metric), expected)


@each_metric
@pytest.mark.parametrize("alpha", [1.0, 0.7])
def test_hdbscan(metric, alpha):
    X, distances = rows_and_distances(metric)
    ours = HDBSCAN(metric=metric, alpha=alpha).fit(X)
    theirs = HDBSCAN(metric="precomputed", alpha=alpha).fit(distances)
    assert_allclose(*(hierarchy.cophenet(model.linkage_matrix_) for model in (ours, theirs)))


def test_spearman_is_correlation_of_ranks():
    X, _ = rows_and_distances("spearman")
    ranks, labels = rankdata(X, axis=1), np.arange(len(X)) % 3
    for model in (FINCH(7), gpuclust.StreamingFINCH(7), AgglomerativeClustering(7)):
        expected = model.set_params(metric="correlation").fit_predict(ranks)
        assert_array_equal(model.set_params(metric="spearman").fit_predict(np.exp(X)), expected)
    ours = gpuclust.describe(np.exp(X), labels, metric="spearman")
    theirs = gpuclust.describe(ranks, labels, metric="correlation")
    assert_array_equal(ours.central_rows, theirs.central_rows)


def test_the_date_line_and_the_pole_split_nothing():
    X, classes = islands()
    for model in (FINCH(3), Birch(n_clusters=3, linkage="average")):
        assert (
            adjusted_rand_score(classes, model.set_params(metric="haversine").fit_predict(X)) == 1
        )
    about = gpuclust.describe(X, classes, metric="haversine")
    to_true_centers = haversine_distances(about.center, [[0, np.pi], [np.pi / 2, 0], [-0.5, 1]])
    assert to_true_centers.diagonal().max() < 0.03
    centroids = HDBSCAN(30, metric="haversine", store_centers="centroid").fit(X).centroids_
    assert haversine_distances(about.center, centroids).min(axis=1).max() < 0.03
    assert about.radius.max() < 0.1
    distances = np.where(classes == 0, haversine_distances(X, about.center)[:, 0], np.inf)
    assert about.central_rows[0, 0] == distances.argmin()


def test_refusals():
    X, _ = islands()
    with pytest.raises(ValueError, match="Convert degrees"):
        linkage(np.degrees(X), metric="haversine")
    with pytest.raises(ValueError, match="latitude and then longitude"):
        linkage(X[:, ::-1], metric="haversine")
    with pytest.raises(ValueError, match="needs 2 columns"):
        FINCH(metric="haversine").fit(np.ones((5, 3)))
    with pytest.raises(ValueError, match="works on means"):
        AgglomerativeClustering(metric="haversine").fit(X)
    with pytest.raises(ValueError, match="row 1 is constant"):
        linkage([[1, 2, 3], [4, 4, 4]], metric="spearman")


@pytest.mark.parametrize("unit", [np.degrees, np.asarray])
@pytest.mark.parametrize("method", ["agglomerative", "finch", "birch"])
def test_the_command_reads_degrees_or_radians(command, tmp_path, unit, method):
    X, classes = islands()
    table, saved = tmp_path / "places.csv", tmp_path / "model"
    np.savetxt(table, unit(X[:, ::-1]), delimiter=",", header="Lng,Lat", comments="")
    options = ["--metric", "haversine", "-k", 3, "--method", method, "--save", saved]
    options += [] if method == "finch" else ["--linkage", "average"]
    assert "latitude and then a longitude" in command("cluster", table, *options)
    summary = command("cluster", table, *options, "--columns", "Lat,Lng")
    centers = sorted(cluster["center"] for cluster in summary["clusters"])
    assert_allclose(centers[0], unit([-0.5, 1]), rtol=0.02)
    expected = silhouette_score(haversine_distances(X), classes, metric="precomputed")
    assert summary["quality"]["silhouette"] == pytest.approx(expected)
    assert adjusted_rand_score(classes, gpuclust.load(saved).predict(unit(X))) == 1


def test_the_command_takes_spearman(command, tmp_path):
    X, distances = rows_and_distances("spearman")
    np.save(tmp_path / "rows.npy", X)
    summary = command("cluster", tmp_path / "rows.npy", "--metric", "spearman", "-k", 3)
    labels = AgglomerativeClustering(3, metric="spearman").fit_predict(X)
    expected = silhouette_score(distances, labels, metric="precomputed")
    assert summary["quality"]["silhouette"] == pytest.approx(expected)
