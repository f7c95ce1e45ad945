"""Small jobs that run without the compiler, against the compiled kernels."""

import sys
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numba.extending import is_jitted
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from scipy.spatial.distance import pdist

import gpuclust
from gpuclust import _jit
from gpuclust._backends.transfer import to_host
from gpuclust._core.linkages import LINKAGES
from gpuclust._linkage import reciprocal_nn
from gpuclust._uncompiled import ahead, interpreter, jobs
from tests.samples import SHAPES, sample
from tests.test_environments import output_of


@contextmanager
def empty_cache(seconds=60.0):
    """Hide all compiled code. Yields the kernels that are then run compiled nevertheless."""
    compiled = []

    def missing(kernel):
        def call(*arguments):
            ask = _jit.substitute.get()
            if function := ask and ask(kernel.py_func):
                return function(*arguments)
            compiled.append(kernel.__name__)
            return kernel(*arguments)

        call.kernel = kernel
        return call

    meaning = interpreter._meaning
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "seconds_left", seconds)
        patch.setattr(interpreter, "_meaning", lambda f: meaning(getattr(f, "kernel", f)))
        for module in [module for name, module in sys.modules.items() if "gpuclust._" in name]:
            for name, value in list(vars(module).items()):
                if is_jitted(value):
                    patch.setattr(module, name, missing(value))
        yield compiled


def assert_same_uncompiled(job, may_compile=False):
    expected = job()
    with empty_cache() as compiled:
        found = job()
    assert may_compile or not compiled
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("method", LINKAGES)
def test_linkage_is_the_same_to_the_bit(method, monkeypatch):
    monkeypatch.setattr(reciprocal_nn, "FEW", 40)
    for seed, shape in enumerate(SHAPES):
        X = sample(shape, 30 + 9 * seed, (1, 3, 16, 33)[seed % 4], seed)
        weight = np.random.default_rng(seed).integers(0, 4, len(X)) if seed % 3 == 2 else None
        assert_same_uncompiled(partial(gpuclust.linkage, X, method, sample_weight=weight))


@pytest.mark.parametrize("method", ["ward", "centroid", "complete", "linear_sum"])
def test_past_the_sizes_at_which_routes_change(method):
    X = sample("grid", 1100, 7).astype(np.float32)
    assert_same_uncompiled(lambda: [gpuclust.linkage(X, method)])


@pytest.mark.parametrize("method", ["single", "average", "complete", "median"])
def test_condensed_distances(method):
    assert_same_uncompiled(partial(gpuclust.linkage, pdist(sample("grid", 70, 3)), method))


@pytest.mark.parametrize("metric", ["cosine", "cityblock", "chebyshev", "minkowski", "canberra"])
def test_other_metrics(metric):
    X = sample("mixture", 90, 5)
    for method in ("single", "average"):
        assert_same_uncompiled(partial(gpuclust.linkage, X, method, metric, p=1.5))
    assert_same_uncompiled(partial(gpuclust.nearest_neighbors, X, metric=metric, p=1.5))


@pytest.mark.parametrize("k", [None, 7])
def test_neighbours(k):
    X = sample("copies", 300, 6)
    assert_same_uncompiled(partial(gpuclust.nearest_neighbors, X, k=k))
    assert_same_uncompiled(partial(gpuclust.nearest_neighbors, X[:80], X[80:], k=k))


@pytest.mark.parametrize("shape", ["mixture", "grid"])
@pytest.mark.parametrize(
    "name", ["AgglomerativeClustering", "FINCH", "HDBSCAN", "StreamingHAC", "Birch"]
)
def test_estimators(name, shape):
    X = sample(shape, 330, 5)
    count = {} if name == "HDBSCAN" else {"n_clusters": 4}
    make = partial(getattr(gpuclust, name), min_cluster_size=3, **count)
    expected = make().fit(X)
    with empty_cache() as compiled:
        model = make().fit(X)
    assert not compiled or name == "Birch"  # Its tree is too slow as Python.
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.score_samples(X + 0.1), expected.score_samples(X + 0.1))


GRAPH = {"connectivity": partial(gpuclust.kneighbors_graph, n_neighbors=2)}
OPTIONS = [
    ("AgglomerativeClustering", {"n_clusters": "auto", "metric": "cosine"}),
    ("AgglomerativeClustering", {"linkage": "centroid", "metric": "correlation"}),
    ("AgglomerativeClustering", {"linkage": "average", "metric": "jaccard"}),
    ("AgglomerativeClustering", {"linkage": "single", "metric": "dice"}),
    ("AgglomerativeClustering", {"linkage": "average", "metric": "haversine"}),
    ("AgglomerativeClustering", {"linkage": "complete", "metric": "mahalanobis"}),
    ("AgglomerativeClustering", GRAPH),
    ("AgglomerativeClustering", GRAPH | {"linkage": "average"}),
    ("AgglomerativeClustering", GRAPH | {"linkage": "single"}),
    ("AgglomerativeClustering", GRAPH | {"linkage": "complete", "metric": "canberra"}),
    ("FINCH", {"n_clusters": 7, "metric": "cosine"}),
    ("FINCH", {"n_clusters": 7, "metric": "cityblock", "representative": "prototype"}),
    ("FINCH", {"n_clusters": 7, "metric": "jaccard"}),
    ("FINCH", {"n_clusters": "auto", "neighbors": "approximate"}),
    ("HDBSCAN", {"metric": "cityblock", "cluster_selection_epsilon": 0.3}),
    ("HDBSCAN", {"cluster_selection_method": "leaf", "store_centers": "both"}),
    ("Birch", {"max_subclusters": 40, "refine": 1, "global_clustering": "kmeans"}),
    ("Birch", {"max_subclusters": 40, "algorithm": "batch", "half_life": 50}),
    ("Birch", {"threshold": "isodata", "scale": "minmax", "linkage": "average"}),
    ("StreamingHAC", {"linkage": "linear_sum", "min_window": 10, "max_window": 40}),
    ("StreamingHAC", {"linkage": "density", "min_window": 30, "max_window": 40}),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "options"), OPTIONS)
def test_options(name, options):
    X = sample("mixture", 200, 12)
    if options.get("metric") in ("jaccard", "dice"):
        X = np.column_stack([X.mean(axis=0) < X, np.ones(len(X), bool)])
    elif options.get("metric") == "haversine":
        X = np.tanh(X[:, :2] / 10)
    model = getattr(gpuclust, name)(**options)
    assert_same_uncompiled(lambda: [model.fit(X).labels_], may_compile=True)


def test_other_array_libraries(strict):
    X = strict(sample("mixture", 100, 4))
    assert_same_uncompiled(lambda: [to_host(gpuclust.linkage(X, "centroid"))])


def test_interpreted_kernels_mix_with_compiled_ones():
    X = sample("mixture", 120, 4)
    job = partial(gpuclust.linkage, X, "average", optimal_ordering=True)
    assert_same_uncompiled(job, may_compile=True)
    job = partial(gpuclust.linkage, X, "complete", memory_budget=70_000)
    assert_same_uncompiled(job, may_compile=True)


def test_an_overflow_is_refused_alike():
    X = np.sign(sample("noise", 60, 600)) * 1e60
    job = partial(gpuclust.linkage, X, "density", sample_weight=np.full(60, 1e30))
    with pytest.raises(ValueError, match="infinite or NaN"):
        job()
    with empty_cache(), pytest.raises(ValueError, match="infinite or NaN"):
        job()


def test_small_calls_compile_once_they_have_paid_for_it():
    job = partial(gpuclust.linkage, sample("noise", 20, 2), "ward")
    job()
    with empty_cache(seconds=1e-6) as compiled:
        job()
        assert not compiled
        job()
        assert compiled


def test_large_or_sparse_input_and_a_random_generator_are_compiled_for():
    X = sample("noise", 2100, 2)
    finch = gpuclust.FINCH(random_state=np.random.RandomState(0))
    for job in (
        partial(gpuclust.nearest_neighbors, X),
        partial(gpuclust.nearest_neighbors, X[:5], Y=X.tolist()),
        partial(gpuclust.nearest_neighbors, csr_matrix(X[:50])),
        partial(finch.fit, X[:50]),
    ):
        job()
        with empty_cache() as compiled:
            job()
        assert compiled


def test_a_large_linkage_starts_one_process_and_stops_it(monkeypatch):
    started = []
    monkeypatch.setattr(ahead, "thread_count", lambda: 2)
    monkeypatch.setattr(ahead, "_jit", SimpleNamespace(is_cached=lambda _: True))
    monkeypatch.setattr(ahead, "_SMALL_LINKAGE", "import time; time.sleep(60)")
    monkeypatch.setattr(
        jobs,
        "compile_last_merges",
        lambda: started.append(ahead.compile_last_merges()) or started[0],
    )
    assert_same_uncompiled(partial(gpuclust.linkage, sample("noise", 2100, 2), "ward"), True)
    assert len(started) == 1
    assert started[0].returncode not in (None, 0)


def test_the_second_process_succeeds(monkeypatch):
    monkeypatch.setattr(ahead, "thread_count", lambda: 2)
    assert ahead.compile_last_merges().wait(120) == 0


def test_a_new_process_compiles_nothing_but_uses_what_is_on_disk(tmp_path):
    code = """
        import gpuclust
        from gpuclust._core.dendrogram import _label
        print(gpuclust.cut([[0, 2, 1, 2], [1, 3, 2, 3]], 2), len(_label.signatures))
    """
    run = partial(output_of, code, NUMBA_CACHE_DIR=str(tmp_path))
    assert run(GPUCLUST_ALWAYS_COMPILE="") == ["[0 1 0] 0"]
    assert not list(tmp_path.rglob("*.nb?"))
    assert run() == run(GPUCLUST_ALWAYS_COMPILE="") == ["[0 1 0] 1"]
