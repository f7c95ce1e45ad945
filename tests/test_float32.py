"""Large float32 inputs are read as they are, and give the answers of their float64 copies."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust import FINCH, AgglomerativeClustering, linkage, nearest_neighbors
from tests.samples import sample


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr("gpuclust._validation.inputs.FEWEST_AS_FLOAT32", 0)


def results(X, metric, folder):
    yield from nearest_neighbors(X, metric=metric)
    yield from nearest_neighbors(X, k=4, metric=metric)
    yield linkage(X, "average", metric)
    yield linkage(X, "ward", sample_weight=np.arange(len(X)) % 3)
    for model in (
        FINCH(metric=metric),
        FINCH(len(X) // 2, metric=metric, representative="prototype"),
        AgglomerativeClustering(5, metric=metric),
    ):
        gpuclust.save(model.fit(X), folder / "model")
        yield model.labels_
        yield model.cut(7).labels_
        yield model.score_samples(X[:50] * 2)
        yield gpuclust.load(folder / "model").predict(X[:50] * 2)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("shape", "d"), [("tails", 3), ("copies", 24), ("far", 9)])
def test_answers_equal_float64s(tmp_path, shape, d, metric):
    X = sample(shape, 800, d).astype(np.float32)
    expected = results(X.astype(float), metric, tmp_path)
    for ours, theirs in zip(results(X, metric, tmp_path), expected, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("job", "most"),
    [(nearest_neighbors, 1.5), (FINCH().fit, 3), (lambda X: linkage(X, "ward"), 5.5)],
)
def test_memory_as_a_multiple_of_the_input(job, most):
    X = sample("noise", 6000, 512).astype(np.float32)
    job(X[:1500])
    tracemalloc.start()
    job(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= most * X.nbytes
