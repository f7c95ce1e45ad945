import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust._backends.cpu import index, pivots
from gpuclust._backends.frame import frame_of
from gpuclust._core.clusters import difference, from_rows, power_sum, subset
from gpuclust._core.criteria import NEAREST
from gpuclust._neighbors.nearest import NearestPoints
from gpuclust._neighbors.search import in_spatial_order
from tests.samples import SHAPES, sample


def with_residuals(centres):
    residual = np.spacing(centres) * np.random.default_rng(0).uniform(-0.5, 0.5, centres.shape)
    return subset(from_rows(centres), np.arange(len(centres)))._replace(residual=residual)


def true_nearest(rows, points):
    gaps = difference(rows[:, None], 0.0, points.mean, points.residual)
    return power_sum(gaps, 2).argmin(axis=1)


def by_pivots(rows, points):
    targets = in_spatial_order(points)
    chosen = pivots.choose_pivots(targets, frame_of(targets, NEAREST))
    return chosen and pivots.nearest_by_pivots(chosen, rows)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("m", "d"), [(40, 9), (300, 7), (300, 33)])
def test_rows_find_the_nearest_centre(monkeypatch, shape, m, d):
    monkeypatch.setattr(index, "_WORTH_PIVOTS", 0)
    X = sample(shape, m + 400, d)
    points, rows = with_residuals(X[:m]), X[m:].copy()
    rows[5] = 1e40
    assert_array_equal(NearestPoints(points).ids(rows), true_nearest(rows, points))


@pytest.mark.parametrize("offset", [0, 1e15])
def test_pivots_settle_rows_in_groups_and_leave_near_ties(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 50)) + 5 * rng.normal(size=(30, 50))[rng.integers(30, size=900)]
    points, rows = with_residuals(X[:500] + offset), X[500:] + offset
    if not offset:
        partners = 50 + true_nearest(X[:50], with_residuals(X[50:500]))
        rows[:50] = (X[:50] + X[partners]) / 2 + 1e-9 * rows[:50]
    found, expected = by_pivots(rows, points), true_nearest(rows, points)
    assert (found[50:] >= 0).mean() > 0.9
    assert_array_equal(found[found >= 0], expected[found >= 0])


def test_pivots_decline_what_they_cannot_prune_or_hold():
    X = sample("noise", 900, 50)
    assert by_pivots(X[500:], from_rows(X[:500])) is None
    X[3] = 1e30
    assert by_pivots(X[500:], from_rows(X[:500])) is None
