"""An update of a stream happens whole or not at all, wherever an exception stops it."""

import copy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import gpuclust
from gpuclust import Birch, StreamingFINCH, StreamingHAC
from gpuclust._validation import blocks
from tests.samples import sample

PACKAGE = str(Path(gpuclust.__file__).parent)
X = sample("mixture", 1500, 2)
SUMMARIES = {
    "tree": Birch(max_subclusters=40, branching_factor=5),
    "ageing": Birch(max_subclusters=40, half_life=100, scale="minmax", refine=1),
    "batch": Birch(max_subclusters=40, algorithm="batch"),
    "window": StreamingHAC(3, min_window=10),
    "refreshing": Birch(max_subclusters=40, refresh_every=300),
}
HIERARCHIES = {
    "growing": StreamingFINCH(3),
    "sliding": StreamingFINCH(metric="cosine", representative="prototype", max_samples=150),
}


def run(update, model, stop_at=None, error=None):
    """Raise an error before one of the package's lines; return how many of them were reached."""
    count = 0

    def trace(frame, event, _):
        nonlocal count
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        count += event == "line"
        if event == "line" and count == stop_at:
            raise error
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        with np.errstate():  # A line is also where a ``with`` block ends, and fails to tidy up.
            update(model)
    except (KeyboardInterrupt, MemoryError):
        assert count == stop_at
    finally:
        sys.settrace(before)
    return count


def behaviour(model):
    """Return what a model says now, and after more rows."""
    found = []
    for _ in range(2):
        found += [model.n_samples_seen_, getattr(model, "labels_", None), model.cluster_ids_]
        if isinstance(model, StreamingFINCH):
            found += [model.row_ids_, model.lookup(model.row_ids_)]
        else:
            found += [model.subcluster_centers_, model.subcluster_features_.count]
        model.partial_fit(X[1400:1420])
    return found


def assert_atomic(model, update, n_points):
    done = copy.deepcopy(model)
    update(copy.deepcopy(model))  # It compiles, which would count as lines.
    n_lines = run(update, done)
    before, after = behaviour(copy.deepcopy(model)), behaviour(done)
    points = np.random.default_rng(0).permutation(n_lines)[:n_points] + 1
    for point in {*points.tolist(), *range(max(1, n_lines - 5), n_lines + 1)}:
        stopped = copy.deepcopy(model)
        run(update, stopped, point, KeyboardInterrupt if point % 2 else MemoryError)
        found = behaviour(stopped)
        assert_equal(found, before if found[0] == before[0] else after, f"line {point}")


def started(model):
    model = copy.deepcopy(model).fit(X[:200])
    model.cluster_ids_  # noqa: B018
    return model.partial_fit(X[200:210])


def read(model):
    return model.labels_, model.cluster_ids_


UPDATES = {
    "one row": lambda model: model.partial_fit(X[300:301]),
    "a batch": lambda model: model.partial_fit(X[300:750]),
    "many blocks": lambda model: model.partial_fit(X[300:1400]),
    "fit": lambda model: model.fit(X[300:600]),
    "read": read,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 1000)
    monkeypatch.setattr("gpuclust._estimators.birch.block_rows", lambda d: 300)


@pytest.mark.parametrize("name", SUMMARIES)
@pytest.mark.parametrize("update", [*UPDATES, "merge"])
def test_summaries(name, update):
    model = started(SUMMARIES[name])
    other = copy.deepcopy(model).partial_fit(X[800:900])
    assert_atomic(model, UPDATES.get(update, lambda model: model.merge(other)), 60)


@pytest.mark.parametrize("name", HIERARCHIES)
@pytest.mark.parametrize("update", ["one row", "a batch", "fit", "read"])
def test_streaming_finch_keeps_its_rows_and_ids(name, update):
    assert_atomic(started(HIERARCHIES[name]), UPDATES[update], 120)


@pytest.mark.parametrize("gone", [[70, 150], range(60, 209)], ids=["few", "nearly all"])
def test_remove(gone):
    model = started(HIERARCHIES["sliding"])
    before = behaviour(copy.deepcopy(model))
    n_lines = run(lambda model: model.remove(gone), done := copy.deepcopy(model))
    after = behaviour(done)
    for point in np.random.default_rng(0).permutation(n_lines)[:80] + 1:
        run(lambda model: model.remove(gone), stopped := copy.deepcopy(model), point, MemoryError)
        run(read, stopped, point, KeyboardInterrupt)  # Going back is interrupted too.
        found = behaviour(stopped)
        assert_equal(found, before if len(found[1]) == len(before[1]) else after, f"line {point}")


@pytest.mark.parametrize("model", [Birch(), StreamingHAC(), StreamingFINCH()], ids=repr)
def test_a_first_call_leaves_a_model_unfitted_or_whole(model):
    UPDATES["one row"](copy.deepcopy(model))
    n_lines = run(UPDATES["one row"], copy.deepcopy(model))
    for point in range(1, n_lines + 1):
        run(UPDATES["one row"], stopped := copy.deepcopy(model), point, KeyboardInterrupt)
        assert vars(stopped) == vars(model) or stopped.labels_.tolist() == [0]
