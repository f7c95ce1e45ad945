"""CuPy's sparse matrices give SciPy's results, as CuPy arrays."""

import sys
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuclust import FINCH, HDBSCAN, AgglomerativeClustering, linkage, nearest_neighbors
from tests import cupy_on_cpu
from tests.oracles import host


def results(rows, graph):
    finch = FINCH(3, metric="cosine").fit(rows)
    given = AgglomerativeClustering(3, metric="precomputed", linkage="average").fit(graph)
    return [
        *nearest_neighbors(rows),
        *nearest_neighbors(rows, rows, metric="cosine"),
        linkage(rows, "ward"),
        finch.partitions_,
        finch.cut(5).labels_,
        finch.predict(rows),
        HDBSCAN(3).fit_predict(rows),
        given.labels_,
        given.predict(graph),
    ]


def test_sparse_rows_and_distances(cupy, monkeypatch):
    from cupyx.scipy.sparse import csr_matrix

    if cupy_on_cpu.machine.installed:  # It has no cuSPARSE, which only the constructor calls.
        cusparse = SimpleNamespace(MatDescriptor=SimpleNamespace(create=lambda: None))
        monkeypatch.setitem(vars(sys.modules["cupyx"]), "cusparse", cusparse)
    rows = sparse.csr_matrix(sparse.random_array((40, 30), density=0.3, rng=0))
    graph = sparse.csr_matrix(np.diag(np.sqrt(np.arange(1, 20)), 1))
    pairs = zip(results(csr_matrix(rows), csr_matrix(graph)), results(rows, graph), strict=True)
    for found, expected in pairs:
        assert isinstance(found, cupy.ndarray)
        assert_array_equal(host(found), expected)
