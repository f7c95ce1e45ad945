"""The command's choice of clusters, its outliers, and its distances for new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust._cli.main import main
from tests.test_cuts import assert_same_partition, blobs, with_strays

X, Y = blobs(4, 60)
METHODS = ["agglomerative", "finch", "birch", "streaming-hac"]
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def write(name, rows, header="a,b"):
    np.savetxt(name, rows, "%.17g", ",", header=header, comments="")
    return name


def output():
    return np.genfromtxt("out.csv", None, delimiter=",", names=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("in.csv", X)


@pytest.mark.parametrize("method", METHODS)
def test_without_k_it_chooses_and_shows_the_others(command, capsys, method):
    summary = command("cluster", "in.csv", "--method", method, "-o", "out.csv", "--save", "model")
    assert_same_partition(output()["cluster"], Y)
    assert summary["candidates"] == [c._asdict() for c in gpuclust.load("model").candidates_]
    assert main(["cluster", "in.csv", "--method", method, "-k", "AUTO"]) == 0
    assert "-k 4 (score 0." in capsys.readouterr().out


@pytest.mark.parametrize("method", METHODS)
def test_several_counts_give_a_column_each(command, method):
    options = "--method", method, "-k", "4,2,9", "--save", "model"
    summary = command("cluster", "in.csv", *options, "-o", "out.csv")
    assert summary["n_clusters"] == 4
    for name, k in (("cluster", 4), ("cluster_2", 2), ("cluster_9", 9)):
        assert_array_equal(output()[name], gpuclust.load("model").cut(k).predict(X))


def test_heights_and_levels(command):
    for method in ("agglomerative", "birch"):
        command("cluster", "in.csv", "--method", method, "--height", 50, "-o", "out.csv")
        assert_same_partition(output()["cluster"], Y)
    summary = command("cluster", "in.csv", "--method", "finch", "--level", 2, "-o", "out.csv")
    assert_array_equal(output()["cluster"], gpuclust.FINCH().fit(X).partitions_[:, 1])
    assert summary["n_clusters"] == summary["level_sizes"][1]


@pytest.mark.parametrize("method", ["agglomerative", "birch"])
def test_outliers_are_no_cluster(command, method):
    pytest.importorskip("matplotlib")
    clean = command("cluster", "in.csv", "--method", method)
    rows, expected = with_strays(X, Y)
    options = "--method", method, "--min-cluster-size", 20, "--plot", "out.png", "-o", "out.csv"
    summary = command("cluster", write("in.csv", rows), *options)
    assert command.warnings == ""
    assert_same_partition(output()["cluster"], expected)
    assert (summary["n_clusters"], summary["n_outliers"]) == (4, 3)
    assert summary["quality"] == pytest.approx(clean["quality"])


@pytest.mark.parametrize(
    "options", [*(("--method", m) for m in METHODS), ("--method", "birch", "--threshold", 3)]
)
def test_predict_gives_distances_and_warns_of_other_units(command, options):
    command("cluster", "in.csv", *options, "--save", "model")
    new = blobs(4, 10, seed=1)[0]
    summary = command("predict", "model", write("new.csv", new), "-o", "out.csv")
    assert command.warnings == ""
    assert_allclose(output()["distance"], -gpuclust.load("model").score_samples(new))
    assert summary["distances"]["largest"] == pytest.approx(output()["distance"].max())
    command("predict", "model", write("new.csv", new * [2.54, 1]))
    assert "of the rows are far from anything" in command.warnings


def test_distances_from_other_models_and_beside_a_column_of_that_name(command):
    gpuclust.save(gpuclust.StreamingFINCH().fit(X), "model")
    command("predict", "model", write("new.csv", X[:5] + 100, "a,distance"), "-o", "out.csv")
    assert_allclose(output()["cluster_distance"], cdist(X[:5] + 100, X).min(axis=1))
    assert "far" in command.warnings
    model = gpuclust.AgglomerativeClustering(metric="precomputed", linkage="average")
    gpuclust.save(model.fit(cdist(X, X)), "model")
    for shift, n_far in ((0.01, 0), (100, 5)):
        np.save("new.npy", cdist(X[:5] + shift, X))
        assert command("predict", "model", "new.npy")["distances"]["rows_far"] == n_far


@pytest.mark.parametrize("metric", ["cosine", "jaccard", "spearman"])
def test_models_of_sparse_rows_and_bits_measure_new_rows(command, metric):
    rows = (np.random.default_rng(0).random((60, 20)) < 0.4).astype(float)
    fitted = rows[:50] if metric == "spearman" else csr_array(rows[:50])
    np.save("new.npy", rows[50:])
    for model in (
        gpuclust.FINCH("auto", metric=metric),
        gpuclust.Birch(metric=metric, linkage="average"),
    ):
        gpuclust.save(model.fit(fitted), "model")
        command("predict", "model", "new.npy", "-o", "out.csv")
        assert command.warnings == ""
        assert_allclose(output()["distance"], -model.score_samples(rows[50:]))


@pytest.mark.parametrize("metric", ["jaccard", "tanimoto", "yule"])
def test_truth_values_are_not_standardised(capsys, metric):
    options = ["--metric", metric, "--linkage", "average", "--scale", "standard"]
    assert main(["cluster", write("bits.csv", X > 0), *options]) != 0
    assert "Leave out --scale" in capsys.readouterr().err


def test_truth_values_are_not_filled_with_a_mean(capsys):
    options = ["--metric", "jaccard", "--linkage", "average", "--impute", "mean"]
    assert main(["cluster", write("bits.csv", X > 0), *options]) != 0
    assert "Use --impute median" in capsys.readouterr().err
