"""``score_samples``."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust import FINCH, AgglomerativeClustering, Birch, StreamingFINCH, StreamingHAC
from tests.oracles import host
from tests.samples import sample

X, NEW = np.split(sample("mixture", 150, 3), [120])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize("kind", [AgglomerativeClustering, FINCH, StreamingFINCH, Birch])
def test_a_score_is_minus_the_distance_in_the_fitted_metric(asarray, kind, metric):
    model = kind(metric=metric)
    if "linkage" in model.get_params():
        model.set_params(linkage="single")
    scores = model.fit(asarray(X[:30])).score_samples(asarray(NEW[:9]))
    assert type(scores) is type(asarray(NEW))
    assert_allclose(host(scores), -cdist(NEW[:9], X[:30], metric).min(axis=1), atol=1e-14)


def test_metrics_that_are_learnt_given_or_computed_by_scipy():
    for metric, options in [("seuclidean", {"V": X.var(axis=0, ddof=1)}), ("canberra", {})]:
        expected = -cdist(NEW, X, metric, **options).min(axis=1)
        for kind in (AgglomerativeClustering, Birch):
            model = kind(metric=metric, linkage="single").fit(X)
            assert_allclose(model.score_samples(NEW), expected)
    model = AgglomerativeClustering(metric="precomputed", linkage="single").fit(cdist(X, X))
    assert_array_equal(model.score_samples(cdist(NEW, X)), -cdist(NEW, X).min(axis=1))


def test_a_summary_scores_by_its_subclusters_and_learns_nothing(tmp_path):
    birch = Birch(max_subclusters=20, scale="standard").fit(X)
    assert_allclose(birch.score_samples(NEW), -birch.transform(NEW).min(axis=1))
    window = StreamingHAC(min_window=10).fit(X)
    assert_allclose(window.score_samples(NEW), -cdist(NEW, window.subcluster_centers_).min(axis=1))
    for model in (birch, window):
        gpuclust.save(model, tmp_path / "model")
        loaded = gpuclust.load(tmp_path / "model")
        assert_array_equal(loaded.score_samples(NEW), model.score_samples(NEW))
        assert model.n_samples_seen_ == len(X)


@pytest.mark.parametrize("kind", [FINCH, Birch])
def test_dask_scores_lazily(kind):
    da = pytest.importorskip("dask.array")
    expected = -cdist(NEW, X).min(axis=1)
    for rows in (X, da.from_array(X, (50, 3))):
        model = kind().fit(rows)
        assert_allclose(model.score_samples(NEW), expected)
        lazy = model.score_samples(da.from_array(NEW, (20, 3)))
        assert lazy.dtype == np.float64
        assert_allclose(lazy.compute(), expected)
