"""``refresh_every``: the global step at fixed positions in a stream."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone

from gpuclust import Birch, StreamingHAC, load, save
from gpuclust._streaming import global_clustering
from gpuclust._validation import blocks
from tests.oracles import host
from tests.samples import sample

X = sample("mixture", 700, 3)
MODELS = {
    "tree": Birch(n_clusters=5, max_subclusters=40, refresh_every=150),
    "ageing": Birch(
        n_clusters=5, max_subclusters=40, half_life=100, scale="minmax", refresh_every=150
    ),
    "batch": Birch(n_clusters=5, max_subclusters=40, algorithm="batch", refresh_every=150),
    "window": StreamingHAC("auto", min_cluster_size=4, min_window=20, refresh_every=150),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def readings(model):
    found = model.predict(X), model.score_samples(X), model.cluster_centers_, model.linkage_matrix_
    return [host(array) for array in found]


def as_of(model, n_rows, **weights):
    return clone(model).set_params(refresh_every=None).partial_fit(X[:n_rows], **weights)


@pytest.mark.parametrize("seed", range(3))
def test_results_are_those_of_the_last_position_whatever_the_batches(model, seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 300)
    rng = np.random.default_rng(seed)
    stops = sorted({*rng.integers(1, 700, 8).tolist(), 1, 7, 300, 700})
    for start, stop in zip([0, *stops], stops, strict=False):
        model.partial_fit(X[start:stop])
        assert model.n_samples_seen_ == stop
        if rng.random() < 0.7:
            position = max(p for p in (*2 ** np.arange(8), 150, 300, 450, 600) if p <= stop)
            assert_equal(readings(model), readings(as_of(model, position)))
            assert_array_equal(model.labels_, model.predict(X[start:stop]))


def test_rows_of_any_library_and_of_no_weight(asarray):
    model, weight = clone(MODELS["tree"]), np.arange(400) % 2
    model.partial_fit(asarray(X[:2]), sample_weight=[0, 0])
    model.partial_fit(asarray(X[:400]), sample_weight=weight)
    assert type(model.labels_) is type(asarray(X))
    assert_equal(readings(model), readings(as_of(model, 300, sample_weight=weight[:300])))


@pytest.mark.parametrize("read_first", [False, True])
def test_a_saved_or_pickled_stream_carries_on(model, read_first, tmp_path):
    model.partial_fit(X[:200])
    if read_first:
        model.cluster_ids_  # noqa: B018
    save(model.partial_fit(X[200:220]), tmp_path / "model")
    twins = load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for rows in (X[220:230], X[230:500]):
        for twin in (model, *twins):
            twin.partial_fit(rows)
            assert_equal(readings(twin), readings(model))
            assert_array_equal(twin.cluster_ids_, model.cluster_ids_)


def test_reads_between_positions_share_one_step(monkeypatch):
    model, steps = clone(MODELS["tree"]).partial_fit(X[:150]), []
    build = global_clustering.linkage_matrix
    monkeypatch.setattr(
        global_clustering, "linkage_matrix", lambda *a: steps.append(1) or build(*a)
    )
    for row in X[150:460, None]:
        model.partial_fit(row).predict(row)
    assert len(steps) == 3


def test_rows_one_at_a_time_give_what_the_general_route_does(model):
    general = clone(model)
    for row in X[:320, None].astype(np.float32):
        for one, given in ((model, row), (general, row.tolist())):
            one.partial_fit(given)
        assert_array_equal(model.predict(row), general.predict(row.tolist()))
        assert_array_equal(model.score_samples(row), general.score_samples(row.tolist()))
    assert_array_equal(model.labels_, general.labels_)
    assert_equal(readings(model.partial_fit()), readings(general.partial_fit()))


@pytest.mark.parametrize("d", [1, 3, 8, 37])
def test_a_single_row_breaks_ties_and_near_ties_as_a_batch_does(d):
    rng = np.random.default_rng(d)
    values = rng.normal(size=d)
    centres = np.array([rng.permutation(values) * rng.choice([-1, 1], d) for _ in range(60)])
    model = Birch(n_clusters=None, threshold=0.0).fit(centres)
    rows = np.linspace(-1, 1, 9)[:, None] * np.ones(d)
    assert_array_equal([model.predict(row)[0] for row in rows[:, None]], model.predict(rows))


def test_one_row_is_checked_as_a_batch_is():
    model = clone(MODELS["tree"]).partial_fit(X[:160]).partial_fit(X[160:161])
    for row, message in [([[0, np.nan, 0]], "NaN"), ([[1e70, 0, 0]], "range"), ([[0, 0]], "feat")]:
        for method in (model.partial_fit, model.predict, model.score_samples):
            with pytest.raises(ValueError, match=message):
                method(np.array(row))
    with pytest.raises(ValueError, match="cannot change in mid-stream"):
        model.set_params(half_life=5).partial_fit(X[:1])
    assert model.n_samples_seen_ == 161


def test_fit_and_an_empty_call_take_the_step_at_once():
    model = clone(MODELS["tree"]).fit(X[:200]).partial_fit(X[200:210])
    assert_equal(readings(model), readings(as_of(model, 200)))
    assert model.set_params(n_clusters=3).partial_fit(X[210:220]).n_clusters_ == 5
    assert_array_equal(model.labels_, model.predict(X[210:220]))
    assert_equal(readings(model.cut(3)), readings(as_of(model, 200)))
    assert_equal(readings(model.partial_fit()), readings(as_of(model, 220)))
    assert_array_equal(model.labels_, model.predict(X[210:220]))


@pytest.mark.parametrize("every", [0, 1.5, "often"])
def test_a_bad_period_is_refused(every):
    for method in ("fit", "partial_fit"):
        with pytest.raises(ValueError, match="refresh_every"):
            getattr(Birch(refresh_every=every), method)(X)
