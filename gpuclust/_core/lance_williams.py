"""The Lance-Williams update: a merged cluster's distances, from those of its two parts.

Complete linkage takes the larger of the two. Every other linkage takes their ``weighted_mean``,
and those on centres then subtract the ``centre_shift``. This is plain arithmetic, so it runs
unchanged on scalars, SIMD vectors and arrays.
"""

from gpuclust._core.criteria import MIDPOINT
from gpuclust._jit import jitable
from gpuclust._typing import Operand


@jitable
def share_of(placement: int, weight: Operand, other_weight: Operand) -> Operand:
    """Return the coefficient (alpha) of a cluster that merges with another."""
    if placement == MIDPOINT:
        return 0.5
    return weight / (weight + other_weight)


@jitable
def weighted_mean(
    left: Operand, right: Operand, left_share: Operand, right_share: Operand
) -> Operand:
    """Return the mean of the two parts' distances to a third cluster."""
    return left * left_share + right * right_share


@jitable
def centre_shift(share: Operand, d2: Operand) -> Operand:
    """Return how far ``d2`` to the merged centre lies below that mean (the beta term).

    The ``d2`` given is between the centres of the two parts.
    """
    return share * (1 - share) * d2
