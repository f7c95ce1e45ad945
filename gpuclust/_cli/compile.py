"""``gpuclust compile``: run a job of each kind, so that its kernels are in the cache.

A test checks that these jobs reach every kernel.
"""

import multiprocessing
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial.distance import pdist

import gpuclust
from gpuclust import _jit
from gpuclust import _progress as progress
from gpuclust._core.dendrogram import _name
from gpuclust._core.linkages import LINKAGES
from gpuclust._native.threads import thread_count
from gpuclust._typing import HostArray
from gpuclust._uncompiled import jobs
from gpuclust._validation.inputs import FEWEST_AS_FLOAT32

_CPU: dict[str, Any] = {"device": "cpu"}


def _rows(n: int, d: int) -> HostArray:
    """Return blobs, with a few copies."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n, d)) + 4 * rng.normal(size=(20, d))[rng.integers(20, size=n)]
    rows[-3:] = rows[0]
    return rows


def _neighbors() -> None:
    for X in (_rows(5000, 2), _rows(5000, 40)):
        for k in (None, 5):
            gpuclust.nearest_neighbors(X, k=k, **_CPU)
            gpuclust.nearest_neighbors(X[:10], X[:100], k=k, **_CPU)
        gpuclust.nearest_neighbors(X, metric="cityblock", **_CPU)


def _float32() -> None:
    for d in (4, 512):
        X = _rows(FEWEST_AS_FLOAT32 // d + 1, d).astype(np.float32)
        gpuclust.nearest_neighbors(X, k=2, **_CPU)
        gpuclust.FINCH(**_CPU).fit(X)


def _small_linkage() -> None:
    X = _rows(100, 3)
    for method in LINKAGES:
        gpuclust.linkage(X, method, **_CPU)
    gpuclust.linkage(X, "average", optimal_ordering=True, **_CPU)
    for method in ("single", "average"):
        gpuclust.linkage(pdist(X), method, optimal_ordering=True)
    graph = gpuclust.kneighbors_graph(X, 2, **_CPU)
    for method, metric in (
        ("ward", "euclidean"),
        ("average", "euclidean"),
        ("average", "canberra"),
    ):
        gpuclust.AgglomerativeClustering(
            linkage=method, metric=metric, connectivity=graph, **_CPU
        ).fit(X)
    gpuclust.AgglomerativeClustering("auto", min_cluster_size=2, **_CPU).fit(X).predict(X)


def _pairwise_linkage() -> None:
    for method in ("complete", "average"):
        for X in (_rows(6000, 2), _rows(6000, 24)):
            gpuclust.linkage(X, method, **_CPU)
        gpuclust.linkage(_rows(3000, 24), method, memory_budget=1e7, **_CPU)


def _linkage_on_means() -> None:
    for X in (_rows(5000, 2), np.eye(1100)):
        for method in ("ward", "centroid"):
            gpuclust.linkage(X, method, **_CPU)
    # Boxes prune nothing in noise, so these merges are searched for in batches.
    gpuclust.linkage(np.random.default_rng(0).normal(size=(10_000, 64)), "centroid", **_CPU)


def _spanning_trees() -> None:
    for X in (_rows(3000, 2), _rows(3000, 40)):
        gpuclust.linkage(X, "single", **_CPU)
        gpuclust.HDBSCAN(cluster_selection_epsilon=0.1, **_CPU).fit(X).predict(X)


def _finch() -> None:
    X = _rows(3000, 16)
    gpuclust.FINCH(7, **_CPU).fit(X).predict(X)
    for X in (_rows(520, 16), _rows(520, 128)):
        stream = gpuclust.StreamingFINCH(**_CPU).fit(X[:500])
        for row in range(500, 520):
            stream.partial_fit(X[row : row + 1]).predict(X[:1])


def _birch() -> None:
    for X in (_rows(30_000, 4), _rows(30_000, 40), _rows(3000, 200)):
        model = gpuclust.Birch(max_subclusters=500, **_CPU).fit(X)
        model.partial_fit(X[:1]).predict(X[:1])


def _windows() -> None:
    X = _rows(3000, 8)
    for window in (200, 2000):
        gpuclust.StreamingHAC(max_window=window, **_CPU).fit(X).predict(X)


def _sparse_rows_and_bits() -> None:
    X = _rows(1000, 64)
    for method in ("ward", "single", "average"):
        gpuclust.linkage(csr_matrix(X * (X > 4)), method, **_CPU)
        gpuclust.linkage(X > 0, method, "euclidean" if method == "ward" else "jaccard", **_CPU)
    gpuclust.FINCH(metric="cosine", **_CPU).fit(csr_matrix(X * (X > 2)))
    gpuclust.nearest_neighbors(csr_matrix(np.eye(300)), **_CPU)  # Ties, which no filter settles.


#: Neighbouring jobs run at the same time, so they are ordered to share few kernels.
JOBS: list[Callable[[], None]] = [
    _neighbors,
    _small_linkage,
    _windows,
    _pairwise_linkage,
    _linkage_on_means,
    _birch,
    _spanning_trees,
    _finch,
    _sparse_rows_and_bits,
    _float32,
]


def compile_for(job: Callable[[], None]) -> None:
    """Run a job with the compiler, however small it is. This is for a process of its own."""
    jobs.seconds_left = 0.0
    warnings.simplefilter("ignore")  # They would be about the made-up rows.
    job()


def run(_: Namespace) -> dict[str, Any]:
    """Share the jobs among processes, since numba compiles on one thread."""
    if not _jit.is_cached(_name):
        raise OSError("No cache folder is writable. Name one in NUMBA_CACHE_DIR.")
    start = time.perf_counter()
    processes = min(thread_count(), len(JOBS))
    with (
        ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool,
        progress.shown(sys.stderr.isatty(), "compiling", len(JOBS), "jobs"),
    ):
        for _done in pool.map(compile_for, JOBS):
            progress.advance(1)
    seconds = time.perf_counter() - start
    return {"processes": processes, "seconds": seconds}


def lines(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the summary as text."""
    yield f"Compiled in {summary['seconds']:.0f} s, with {summary['processes']} processes"
