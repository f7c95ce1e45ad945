"""What ``Birch`` and ``StreamingHAC`` both promise."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from gpuclust import FINCH, Birch, StreamingHAC
from gpuclust._streaming.stream import Stream
from gpuclust._validation import blocks
from tests.oracles import canonical, sse
from tests.samples import P, sample

MODELS = {
    "tree": Birch(max_subclusters=60),
    "batch": Birch(max_subclusters=60, algorithm="batch"),
    "window": StreamingHAC(3, min_window=15),
}


@pytest.fixture(params=MODELS)
def make(request, monkeypatch):
    monkeypatch.setattr("gpuclust._estimators.birch.block_rows", lambda d: 500)
    return lambda **options: clone(MODELS[request.param]).set_params(**options)


def assert_same_summary(a, b):
    for name in ("count", "mean", "sse"):
        assert_array_equal(*(getattr(model.subcluster_features_, name) for model in (a, b)))
    assert_array_equal(a.subcluster_labels_, b.subcluster_labels_)


def in_ragged_batches(model, X, weight):
    """Feed one refilled buffer, with reads and pickles in between."""
    edges = np.unique([0, 1, 2, *np.random.default_rng(1).integers(len(X), size=25), len(X)])
    buffer = np.empty_like(X)
    for step, size in enumerate(np.diff(edges)):
        rows = slice(edges[step], edges[step + 1])
        buffer[:size] = X[rows]
        model.partial_fit(buffer[:size], sample_weight=None if weight is None else weight[rows])
        buffer[:] = 0
        if step % 3 == 2:
            assert_array_equal(model.labels_, model.predict(X[rows]))
            assert len(model.cluster_ids_) == model.n_clusters_
        if step % 7 == 3:
            model = pickle.loads(pickle.dumps(model))
    return model


@pytest.mark.parametrize("half_life", [None, 30, 700])
@pytest.mark.parametrize("weighted", [False, True])
def test_batches_reads_and_pickles_change_nothing(make, half_life, weighted):
    X = sample("mixture", 3000, 3)
    weight = np.random.default_rng(0).integers(4, size=3000) / 3 if weighted else None
    whole = make(half_life=half_life).fit(X, sample_weight=weight)
    assert_same_summary(in_ragged_batches(make(half_life=half_life), X, weight), whole)


@pytest.mark.parametrize("algorithm", ["tree", "batch"])
def test_the_first_block_does_not_depend_on_batches(algorithm):
    X = sample("mixture", 6000, 3)
    model = Birch(scale="minmax", threshold="isodata", algorithm=algorithm, n_clusters=None)
    assert_same_summary(in_ragged_batches(clone(model), X, None), model.partial_fit(X))


@pytest.mark.parametrize("block", [30, 1 << 20])
def test_a_refused_batch_changes_nothing(make, monkeypatch, block):
    monkeypatch.setattr(blocks, "BLOCK", block)
    X = sample("mixture", 400, 3)
    model, bad = make().partial_fit(X[:200]), X[200:].copy()
    bad[150, 1] = np.nan
    with pytest.raises(ValueError, match="row 150"):
        model.partial_fit(bad)
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(X[:, :2])
    with pytest.raises(ValueError, match="sample_weight"):
        model.partial_fit(X, sample_weight=-np.ones(400))
    with pytest.raises(ValueError, match="row 150"):
        model.fit(bad)
    assert_same_summary(model.partial_fit(X[200:]), make().fit(X))


def test_a_batch_refused_by_the_first_block_loses_no_earlier_row():
    rows = 1 + 0.1 * sample("noise", 4400, 2)
    model = Birch(threshold="isodata", n_clusters=None).partial_fit(rows[:4000])
    with pytest.raises(ValueError, match="isodata"):
        model.partial_fit(rows[4000:4200] - 501)
    assert model.n_samples_seen_ == model.subcluster_features_.count.sum() == 4000
    assert_same_summary(model.partial_fit(rows[4000:]), clone(model).partial_fit(rows))


def test_tiny_batches_seldom_copy_the_summary(monkeypatch):
    X, copies, copy = sample("noise", 12_000, 2), [], Stream.copy
    model = Birch(threshold=0.0, n_clusters=None).fit(X[:500])
    monkeypatch.setattr(Stream, "copy", lambda stream: copies.append(1) or copy(stream))
    for row in X[500:]:
        model.partial_fit(row[None])
    assert len(copies) == 1  # at about the 8,000th
    assert_same_summary(model, clone(model).fit(X))


def test_a_pickle_holds_no_rows_that_could_be_summarised():
    model = StreamingHAC(1, min_window=1, compute_labels=False).partial_fit(X := P + np.pi)
    assert X[1].tobytes() not in pickle.dumps(model)


def test_the_summarys_parameters_cannot_change_in_mid_stream(make):
    X = sample("mixture", 400, 3)
    model = make().partial_fit(X[:200]).set_params(half_life=10)
    for call in (
        lambda: model.partial_fit(X),
        model.partial_fit,
        lambda: model.merge(make().fit(X)),
    ):
        with pytest.raises(ValueError, match="half_life cannot change"):
            call()
    with pytest.raises(ValueError, match="n_clusters=70 is more than the"):
        model.set_params(half_life=None, n_clusters=70).partial_fit(X)
    with pytest.warns(ConvergenceWarning, match="n_clusters=70 is more than the"):
        model.partial_fit()
    assert_same_summary(model.set_params(n_clusters=3).partial_fit(X[200:]), make().fit(X))


def test_condensing_leaves_room_for_a_new_n_clusters():
    X = sample("noise", 3000, 3)
    model = Birch(max_subclusters=60).partial_fit(X[:50]).set_params(n_clusters=55)
    assert {model.partial_fit(rows).n_clusters_ for rows in np.split(X, 10)} == {55}


def test_a_window_takes_up_a_new_linkage():
    X = sample("mixture", 400, 3)
    model = StreamingHAC(3, min_window=15).partial_fit(X[:20]).set_params(linkage="inter")
    assert_same_summary(model.partial_fit(X[20:]), clone(model).fit(X))


def test_density_refuses_a_summary_of_fractional_weights(make):
    model = make().fit(P, sample_weight=np.full(8, 0.3)).set_params(linkage="density")
    with pytest.raises(ValueError, match="whole weights"):
        model.partial_fit(P).labels_  # noqa: B018


def test_float32_and_then_float64_far_away(make):
    first, second = sample("noise", 100, 2).astype("f4"), sample("noise", 100, 2, seed=1) + 1e9
    model = make().partial_fit(first).partial_fit(second)
    assert_same_summary(model, make().fit(np.vstack([first, second])))


def test_weights_are_mass(make):
    X, weight = sample("mixture", 600, 3), np.random.default_rng(0).integers(4, size=600)
    whole = make().fit(X, sample_weight=weight).cut(1).cluster_features_
    repeated = np.repeat(X, weight, axis=0)
    assert_allclose([whole.count[0], whole.sse[0]], [len(repeated), sse(repeated)])


def test_results_are_read_lazily_and_at_any_moment(make):
    model = make()
    with pytest.raises(NotFittedError):
        model.predict(P)
    assert "clustering" not in vars(model.partial_fit(P[:1])._results)
    assert (model.predict(P).tolist(), model.n_clusters_) == ([0] * 8, 1)
    assert not hasattr(make(compute_labels=False).fit(P), "labels_")


def test_merge(make):
    X = sample("far", 2000, 3)
    a, b = make(n_clusters=7).fit(X[:900]), make(n_clusters=7).fit(X[900:])
    assert a.merge(b).n_samples_seen_ == 2000
    assert_same_summary(b, make(n_clusters=7).fit(X[900:]))
    assert_allclose(a.cut(1).cluster_features_.sse, sse(X))
    assert_array_equal(canonical(a.predict(X)), canonical(make(n_clusters=7).fit(X).labels_))
    with pytest.raises(ValueError, match="different columns"):
        a.merge(make().fit(X[:, :2]))
    with pytest.raises(ValueError, match="half-lives"):
        a.merge(make(half_life=9).fit(X))
    with pytest.raises(TypeError, match="FINCH"):
        a.merge(FINCH().fit(X))


def test_a_cut_goes_its_own_way(make):
    X = sample("mixture", 600, 3)
    model = make().fit(X[:300])
    model.cut(2).partial_fit(X[300:])
    assert_same_summary(model.partial_fit(), make().fit(X[:300]))


def test_weight_halves_in_a_half_life(make):
    model = make(half_life=1000, n_clusters=1).fit(np.ones((3000, 2)))
    assert_allclose(model.cluster_features_.count, np.sum(0.5 ** (np.arange(3000) / 1000)))


def test_a_half_life_follows_drift(make):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=40_000)
    angle = y * np.pi / 2 + np.linspace(0, 2 * np.pi, len(y))
    X = 10 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(size=(len(y), 2))
    model, ids = make(n_clusters=4, half_life=500), []
    for rows in np.split(np.arange(len(y)), 40):
        labels = model.partial_fit(X[rows]).labels_
        ids.append(model.cluster_ids_[labels])
    assert adjusted_rand_score(y, np.concatenate(ids)) > 0.9
    assert adjusted_rand_score(y, make(n_clusters=4).fit(X).labels_) < 0.1


def test_ids_last_and_are_never_reused(make):
    def around(*places):
        return np.tile(places, 400)[:, None] + 0.1 * sample("noise", 400 * len(places), 1)

    def ids_at(*places):
        return model.cluster_ids_[model.predict(np.array(places)[:, None])].tolist()

    model = make(n_clusters=2, half_life=50).partial_fit(around(0, 10))
    a, b = ids_at(0, 10)
    model.partial_fit(around(10, -30))
    assert ids_at(10, -30) == [b, 2]
    assert model.subcluster_centers_.round(-1).ravel().tolist().count(0) == 0
    model.partial_fit(around(0, -30))
    assert (ids_at(-30, 0), a in (0, 1)) == ([2, 3], True)


def test_memory_is_flat(make):
    model, rng, sizes = make(), np.random.default_rng(0), []
    model.partial_fit(rng.normal(size=(5000, 4)))
    tracemalloc.start()
    for _ in range(20):
        model.partial_fit(rng.normal(size=(5000, 4))).predict(np.zeros((1, 4)))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[10:]) < max(sizes[:10]) + 100_000


@pytest.mark.parametrize("store", ["memmap", "h5py", "zarr"])
def test_stored_arrays_are_read_a_block_at_a_time(make, tmp_path, monkeypatch, store):
    monkeypatch.setattr(blocks, "BLOCK", 600)
    X = sample("mixture", 1000, 3).astype("f4")
    if store == "memmap":
        np.save(tmp_path / "x.npy", X)
        stored = np.load(tmp_path / "x.npy", mmap_mode="r")
    elif store == "h5py":
        stored = pytest.importorskip("h5py").File(tmp_path / "x", "w").create_dataset("x", data=X)
    else:
        stored = pytest.importorskip("zarr").array(X, store=tmp_path / "x", chunks=(200, 3))
    if store != "memmap":
        monkeypatch.setattr(type(stored), "__array__", None)
    model, finch = make().fit(stored), FINCH().fit(X)
    assert_same_summary(model, make().fit(X))
    assert_array_equal(model.predict(stored), model.labels_)
    assert_array_equal(finch.predict(stored), finch.labels_)
