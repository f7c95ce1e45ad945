import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import FINCH, nearest_neighbors
from gpuclust._core.clusters import from_rows
from gpuclust._neighbors import approximate
from gpuclust._neighbors.nearest import first_neighbors
from tests.oracles import host
from tests.samples import P, sample


@pytest.fixture(autouse=True)
def small_inputs_are_probed(monkeypatch):
    monkeypatch.setattr(approximate, "FEWEST", 1000)
    monkeypatch.setattr(approximate, "MOST_PROBED", 1)
    monkeypatch.setattr(approximate, "_PENDING", 2000)


@pytest.mark.parametrize("shape", ["noise", "mixture", "grid", "copies", "offset", "tails", "far"])
@pytest.mark.parametrize(("metric", "power"), [("euclidean", 2.0), ("cityblock", 1.0)])
def test_recall_is_reached_and_reported(shape, metric, power):
    X = sample(shape, 6000, 10)
    d2 = first_neighbors(
        from_rows(X), power, lambda *job: approximate.approximate_neighbors(*job, seed=3)
    )[1]
    assert np.mean(d2 ** (1 / power) <= nearest_neighbors(X, metric=metric)[1] * (1 + 1e-12)) > 0.95
    assert 0.93 < FINCH(neighbors="approximate", metric=metric).fit(X).neighbor_recall_ <= 1


def test_it_repeats_on_every_backend(asarray):
    X, model = sample("noise", 1200, 8), FINCH(neighbors="approximate")
    expected, recall = model.fit(X).partitions_, model.neighbor_recall_
    assert recall < FINCH().fit(X).neighbor_recall_ == 1
    assert_array_equal(host(model.fit(asarray(X)).partitions_), expected)
    assert model.neighbor_recall_ == recall


def test_first_neighbors_from_elsewhere(asarray):
    X = sample("mixture", 300, 4)
    model = FINCH().fit(asarray(X), first_neighbors=asarray(nearest_neighbors(X)[0]))
    assert_array_equal(host(model.partitions_), FINCH().fit(X).partitions_)
    cycles = FINCH().fit(asarray(P), first_neighbors=[1, 2, 0, 2, 5, 6, 7, 4])
    assert (cycles.level_sizes_, cycles.neighbor_recall_) == ([2], 4 / 8)


@pytest.mark.parametrize("first", [[1, 0], [0] * 8, [8] * 8, [-1] * 8, [1.0] * 8])
def test_bad_first_neighbors(first):
    with pytest.raises(ValueError, match="first_neighbors"):
        FINCH().fit(P, first_neighbors=first)
