import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import FINCH, StreamingFINCH
from gpuclust._finch.levels import REPRESENTATIVES
from gpuclust._finch.streaming import level
from tests.oracles import canonical, host
from tests.samples import SHAPES, P, sample


def assert_equals_batch(model, X):
    rows = X[host(model.row_ids_)]
    options = {name: getattr(model, name) for name in ("metric", "representative")}
    batch = FINCH(model.n_clusters, **options).fit(rows)
    assert model.level_sizes_ == batch.level_sizes_
    assert_array_equal(host(model.partitions_), batch.partitions_)
    assert_array_equal(host(model.labels_), batch.labels_)
    for ours, theirs in zip(model._results.levels, batch._levels, strict=True):
        assert_array_equal(ours.clusters.mean, theirs.clusters.mean)


@pytest.mark.parametrize("representative", REPRESENTATIVES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [2, 9])
def test_equals_batch_after_every_update(representative, shape, d):
    X, rng = sample(shape, 700, d), np.random.default_rng(0)
    model, seen = StreamingFINCH(representative=representative), 0
    for size in [1] * 12 + [300, 1, 60, 1, 5, 100, *[1] * 8]:
        model.partial_fit(X[seen : (seen := seen + size)])
        assert_equals_batch(model, X)
        if seen > 8:
            assert_equals_batch(model.remove(rng.choice(model.row_ids_, 1 + size // 3)), X)


@pytest.mark.parametrize("representative", ["mean_of_means", "prototype"])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "cityblock", "chebyshev"])
def test_metrics(representative, metric):
    X = sample("mixture", 500, 8)
    model = StreamingFINCH(5, metric=metric, representative=representative, max_samples=330)
    for rows in np.split(X, [300, 301, 302, 360, 365, 440]):
        assert_equals_batch(model.partial_fit(rows), X)


@pytest.mark.parametrize("shape", ["mixture", "grid", "offset", "far", "tails"])
def test_many_dimensions_row_by_row(shape):
    X = sample(shape, 900, 100)
    model = StreamingFINCH().fit(X[:500]).partial_fit(X[500:600]).remove(range(0, 90, 3))
    for row in X[600:]:
        model.partial_fit(row[None])
    assert model._results.hierarchy.rows.index.basis is not None
    assert_equals_batch(model, X)


def test_batches_on_any_backend(asarray, monkeypatch):
    monkeypatch.setattr(level, "MANY", 6)
    X, model = sample("mixture", 300, 8), StreamingFINCH(max_samples=240)
    for rows in np.split(X, [200, 215, 216, 230, 250, 270]):
        assert_equals_batch(model.partial_fit(asarray(rows)), X)
    assert_equals_batch(model.remove(asarray(np.arange(100, 120))), X)
    assert type(model.labels_) is type(model.lookup([70])) is type(asarray(X))


def test_no_drift_and_flat_memory_after_100_000_updates():
    X = sample("mixture", 50_200, 2) + 1e3
    model, sizes = StreamingFINCH(max_samples=200), []
    for row in range(len(X)):  # From the 201st on, each adds a row and removes one.
        model.partial_fit(X[row : row + 1])
        if row % 5000 == 999:
            sizes.append(len(pickle.dumps(model)))
    assert_equals_batch(model, X)
    assert max(sizes) < 2 * min(sizes)


def test_the_window_keeps_the_latest_rows():
    model = StreamingFINCH(max_samples=5).partial_fit(P)
    assert model.row_ids_.tolist() == [3, 4, 5, 6, 7]
    assert model.remove([4]).partial_fit(P[:2]).row_ids_.tolist() == [5, 6, 7, 8, 9]
    assert model.remove(model.row_ids_).partitions_.shape == (0, 0)
    assert (model.n_clusters_, model.n_samples_seen_) == (0, 10)
    assert model.partial_fit(P[:4]).labels_.tolist() == [0, 0, 1, 1]


def test_refusals_change_nothing():
    model = StreamingFINCH(metric="cosine").fit(X := sample("noise", 40, 3))
    for call, argument, message in [
        (model.remove, [3, 40], "id 40"),
        (model.remove, [0.5], "whole numbers"),
        (model.partial_fit, [[1, 2, np.nan]], "row 0"),
        (model.partial_fit, [[1, 2, 3], [0, 0, 0]], "row 1"),
        (model.partial_fit, [[1, 2]], "features"),
        (StreamingFINCH(metric="seuclidean").fit, X, "cannot use the metric"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(argument)
    assert model.n_samples_seen_ == 40
    assert_equals_batch(model, X)


@pytest.mark.parametrize(
    "change", [{"metric": "cosine"}, {"p": 3.0}, {"representative": "prototype"}]
)
def test_the_metric_cannot_change_in_mid_stream(change):
    model = StreamingFINCH().fit(P).set_params(**change)
    with pytest.raises(ValueError, match=f"{next(iter(change))} cannot change"):
        model.partial_fit(P)


def test_ids_last_and_are_never_reused():
    model = StreamingFINCH(2).fit(P)
    before, coarse = model.lookup(range(8)), model.cluster_ids_[model.labels_]
    model.partial_fit([[-1.5], [112.5]]).remove([0])
    assert_array_equal(model.lookup(range(1, 8)), before[1:])
    assert_array_equal(model.cluster_ids_[model.labels_][:7], coarse[1:])
    model.remove([2, 3]).partial_fit([[10], [11]])
    assert model.lookup([10])[0, 0] not in {*before.ravel(), *coarse}


def test_lookup_agrees_with_the_partitions():
    model = StreamingFINCH(max_samples=300)
    for rows in np.split(sample("mixture", 500, 2), 50):
        model.partial_fit(rows)
    names = model.lookup(model.row_ids_)
    assert_array_equal(np.column_stack([*map(canonical, names.T)]), model.partitions_)
