"""Complete, average and weighted linkage on the fused kernels equal the CPU's to the bit."""

import pytest
from numpy.testing import assert_array_equal

from gpuclust import linkage
from gpuclust._linkage.pairwise import reciprocal
from tests.oracles import host
from tests.samples import sample


@pytest.mark.parametrize(
    ("method", "metric", "shape", "d", "budget"),
    [
        ("average", "euclidean", "grid", 8, None),
        ("average", "minkowski", "noise", 2, None),
        ("average", "cityblock", "grid", 7, 1 << 14),
        ("weighted", "cosine", "mixture", 9, None),
        ("complete", "chebyshev", "noise", 7, None),
    ],
)
def test_trees_equal_the_cpus(fused, large_routes, monkeypatch, method, metric, shape, d, budget):
    monkeypatch.setattr(reciprocal, "_PLACES", 16)  # Shorter lists need more searches.
    X = sample(shape, 125, d)
    found = linkage(fused.asarray(X), method, metric, p=1.5, memory_budget=budget)
    assert_array_equal(host(found), linkage(X, method, metric, p=1.5))
