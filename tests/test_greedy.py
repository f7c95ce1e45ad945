"""The greedy kernels stop, in bounds, on costs that the checks of input should never let in."""

import numpy as np
import pytest

from gpuclust._core.clusters import from_rows, subset
from gpuclust._core.criteria import WARD, Criterion
from gpuclust._linkage.greedy.bounds import merge_under_bounds
from gpuclust._linkage.greedy.matrix import COSTS, merge_in_matrix
from gpuclust._linkage.greedy.tree import merge_in_tree
from gpuclust._linkage.pairwise.stages import merge_rows
from gpuclust._native.pairwise import expanded
from tests.samples import col, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("bad", [np.inf, np.nan])
@pytest.mark.parametrize("share", [0.3, 1])
def test_a_matrix_of_costs_that_are_not_finite(bad, share):
    distances = np.random.default_rng(0).random(40 * 39 // 2)
    distances[distances <= share] = bad
    matrix = expanded(distances, 40, square=False)
    with pytest.raises(ValueError, match="infinite or NaN"):
        merge_in_matrix(COSTS, Criterion(), from_rows(np.empty((40, 0))), matrix)


@pytest.mark.parametrize("merge", [merge_under_bounds, merge_in_tree])
@pytest.mark.parametrize("far", [[3], slice(None)])
def test_features_whose_costs_overflow(merge, far):
    X = sample("noise", 40, 3).copy()
    X[far] *= 1e200
    with pytest.raises(ValueError, match="infinite or NaN"):
        merge(subset(from_rows(X), np.arange(40)), Criterion(WARD), 1)


def test_rows_whose_distances_overflow(any_route):
    with pytest.raises(ValueError, match="infinite or NaN"):
        merge_rows(col(0, 1e6, 3e6), np.ones(3), Criterion(power=60.0), 60.0, None)
