"""The functions' progress bars."""

import pytest
from scipy.spatial.distance import pdist

import gpuclust
from gpuclust import _progress as progress
from tests.samples import sample

X = sample("mixture", 60, 3)


@pytest.mark.parametrize(
    ("function", "arguments", "count"),
    [
        (gpuclust.linkage, (X, "ward"), 59),
        (gpuclust.linkage, (pdist(X),), 59),
        (gpuclust.nearest_neighbors, (X,), 60),
        (gpuclust.nearest_neighbors, (X[:20], X), 20),
        (gpuclust.kneighbors_graph, (X, 3), 60),
    ],
)
def test_a_function_shows_a_bar_only_if_asked(capsys, function, arguments, count):
    function(*arguments)
    assert not capsys.readouterr().err
    function(*arguments, verbose=True)
    assert f"{count}.0/{count}.0" in capsys.readouterr().err


@pytest.mark.parametrize("d", [2, 32])
def test_a_search_counts_its_queries_as_it_goes(monkeypatch, d):
    counts = []
    monkeypatch.setattr(progress, "searched", counts.append)
    gpuclust.nearest_neighbors(sample("noise", 8000, d))
    assert len(counts) > 1
    assert sum(counts) >= 4000
