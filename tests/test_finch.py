import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from gpuclust import FINCH
from gpuclust._finch.levels import REPRESENTATIVES
from tests.oracles import canonical, host, naive_finch
from tests.samples import P, sample


@pytest.mark.parametrize("representative", REPRESENTATIVES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "correlation", "canberra"])
def test_equals_the_definition(asarray, representative, metric):
    X = sample("mixture", 400, 8)
    model = FINCH(metric=metric, representative=representative).fit(asarray(X))
    assert_array_equal(host(model.partitions_), naive_finch(X, representative, metric))
    assert model.level_sizes_ == (host(model.partitions_).max(axis=0) + 1).tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev", "canberra"])
@pytest.mark.parametrize("k", [1, 2, 9, 70, 120])
def test_refining_merges_the_closest_means(metric, k):
    X = sample("mixture", 120, 4)
    model = FINCH(k, metric=metric).fit(X)
    labels = [np.arange(120), *(level for level in model.partitions_.T if level.max() + 1 >= k)][-1]
    while labels.max() + 1 > k:
        means = [X[labels == c].mean(axis=0) for c in range(labels.max() + 1)]
        gaps = squareform(pdist(means, metric)) + np.diag(np.full(len(means), np.inf))
        a, b = divmod(gaps.argmin(), len(means))
        labels = canonical(np.where(labels == b, a, labels))
    assert_array_equal(model.labels_, labels)


def nmi(y, labels):
    return round(100 * normalized_mutual_info_score(y, labels), 1)


@pytest.mark.parametrize(
    ("representative", "sizes", "level", "refined"),
    [
        ("mean", [1951, 321, 65, 18, 4], 58.8, 70.0),
        ("mean_of_means", [1951, 321, 68, 19, 6], 67.0, 70.5),
    ],
)
def test_the_papers_mnist_rows(dataset, representative, sizes, level, refined):
    X, y = dataset("mnist_test")
    model = FINCH(10, representative=representative).fit(X)
    assert model.level_sizes_ == sizes
    assert (nmi(y, model.partitions_[:, -1]), nmi(y, model.labels_)) == (level, refined)


def test_mnist_under_cosine(dataset):
    assert FINCH(metric="cosine").fit(dataset("mnist_test")[0]).level_sizes_ == [
        1762,
        308,
        65,
        17,
        5,
    ]


def test_early_exit_equals_the_authors_code(dataset, asarray):
    model = FINCH(metric="cosine", early_exit=True).fit(asarray(dataset("mice_protein")[0]))
    assert model.level_sizes_ == [351, 106, 24, 8, 5, 4]


@pytest.mark.parametrize("X", [P, P + 1e10, P * 1e13])
def test_offset_and_scale(asarray, X):
    assert FINCH().fit(asarray(X)).level_sizes_ == [4, 2]


def test_float32_coordinates_of_nearby_sites(asarray):
    site = np.arange(40) // 4
    corners = 1e-4 * np.array([[0, 0], [1, 0], [2.5, 0], [5, 0]] * 10)
    X = (np.column_stack([48.85 + 0.009 * site, np.full(40, 122.35)]) + corners).astype(np.float32)
    assert_array_equal(host(FINCH().fit(asarray(X)).partitions_)[:, 0], site)


def test_more_clusters_than_the_first_level(asarray):
    assert host(FINCH(6).fit(asarray(P)).labels_).tolist() == [0, 0, 1, 1, 2, 3, 4, 5]


def test_a_long_path_is_one_cluster(asarray):
    model = FINCH().fit(asarray(np.arange(500.0)[:, None] ** 2))
    assert (model.partitions_.shape, model.n_clusters_) == ((500, 0), 1)


def test_the_default_level_finds_separate_groups():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=3000)
    X = 6 * rng.normal(size=(10, 8))[y] + rng.normal(size=(3000, 8))
    assert adjusted_rand_score(y, FINCH().fit_predict(X)) > 0.85
