"""Threads, forks, workers, read-only installs, memory caps and Ctrl-C."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from tests.samples import sample
from tests.test_estimators import NAMES

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits and fork")


def labels_of(name):
    return getattr(gpuclust, name)(n_clusters=7).fit_predict(sample("mixture", 6000, 24))


def in_threads(names):
    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(labels_of, names))


def in_forks(names):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(labels_of, names).get(120)


def in_joblib(names):
    return joblib.Parallel(2)(map(joblib.delayed(labels_of), names))


@pytest.mark.parametrize("run", [in_threads, pytest.param(in_forks, marks=on_linux), in_joblib])
def test_concurrent_calls(run):
    expected = [labels_of(name) for name in NAMES]
    assert_array_equal(run(NAMES * 2), expected * 2)


def output_of(code, **variables):
    command, environment = [sys.executable, "-c", textwrap.dedent(code)], os.environ | variables
    return subprocess.check_output(command, env=environment, text=True, timeout=300).splitlines()


def test_with_no_writable_cache():
    code = """
        import tempfile
        def refuse(*_, **__):
            raise PermissionError
        tempfile.TemporaryFile = refuse  # This is how numba tries a cache folder.
        import gpuclust
        from gpuclust._core.dendrogram import _label
        print(gpuclust.cut([[0, 2, 1, 2], [1, 3, 2, 3]], 2), type(_label._cache).__name__)
    """
    assert output_of(code) == ["[0 1 0] NullCache"]


@on_linux
def test_under_a_memory_cap():
    code = """
        import resource, numpy as np, psutil, gpuclust as g
        X = np.random.default_rng(0).normal(size=(20_000, 2))
        expected = g.linkage(X[:12_000], "complete")
        models = g.Birch(n_clusters=None, threshold=0).fit(X), g.FINCH(), g.StreamingFINCH()
        cap = psutil.Process().memory_info().vms + 500_000_000
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        print(np.array_equal(g.linkage(X[:12_000], "complete"), expected))
        huge = np.broadcast_to(X[0], (10**8, 2))
        for job in (
            lambda: g.linkage(X, "average", "canberra"),
            lambda: g.linkage(huge, "ward"),
            lambda: g.merge_costs(X),
            lambda: models[0].transform(X),
            lambda: models[0].fit(huge),
            lambda: models[1].fit(huge),
            lambda: models[2].partial_fit(huge),
            lambda: g.StreamingHAC(max_window=10**7, compute_labels=False).fit(huge),
        ):
            try:
                job()
            except MemoryError as error:
                print(error)
    """
    fitted, *refusals = output_of(code)
    assert fitted == "True"
    assert [" needs " in line and " bytes" in line for line in refusals] == [True] * 8


@on_linux
def test_ctrl_c_stops_a_long_fit():
    code = """
        import os, signal, threading, numpy as np, gpuclust
        X = np.random.default_rng(0).normal(size=(1_000_000, 32))
        gpuclust.linkage(X[:3000], "ward")
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
        threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            gpuclust.linkage(X, "ward")
        except KeyboardInterrupt:
            print("stopped")
    """
    assert output_of(code) == ["stopped"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [46_341, 65_537])
def test_sizes_whose_squares_overflow_32_bits(name, n):
    X = sample("noise", n, 2) + 1000 * (np.arange(n) % 2)[:, None]
    labels = getattr(gpuclust, name)(n_clusters=2).fit_predict(X)
    assert_array_equal(labels != labels[0], np.arange(n) % 2)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", ["copies", "line", "growing"])
def test_copies_and_chains(name, kind):
    steps = np.arange(50_000.0)[:, None]
    X = {"copies": np.ones((200_000, 2)), "line": steps, "growing": steps**2}[kind]
    k = 1 if kind == "copies" else 3
    labels = getattr(gpuclust, name)(n_clusters=k).fit_predict(X)
    assert np.count_nonzero(np.diff(labels)) == k - 1
