"""What it costs to merge two clusters.

Each cluster supplies two terms of its own, and every criterion has the form::

    offset_a + offset_b + d2 / (inverse_weight_a + inverse_weight_b)

where ``d2`` is the squared distance between the means.

========  ============  ==============
cost      offset        inverse weight
========  ============  ==============
distance  0             1/2
ward      0             1 / weight
inter     sse / weight  1/2
intra     sse           1 / weight
dice      0             weight
========  ============  ==============

``density`` is a rising function of ``intra``. For ``dice``, a point's weight is its squared length,
which for a row of bits is their count. So one search serves them all, a cost is symmetric to the
bit, and a lower bound on ``d2`` gives a lower bound on the cost.

The formulas are arithmetic only: they run unchanged on arrays, in numba and in Triton.
"""

from typing import NamedTuple

from gpuclust._jit import jitable
from gpuclust._typing import Operand

DISTANCE, WARD, INTER, INTRA, DENSITY, DICE = range(6)
#: Merging mutual neighbours never brings the result nearer to a third cluster.
REDUCIBLE = (WARD, INTER, INTRA)
#: Where a merged cluster goes: the weighted mean, halfway, the sum, or the mean's direction.
#: In a matrix of distances the first two are average and weighted linkage, beside COMPLETE.
MEAN, MIDPOINT, SUM, DIRECTION, COMPLETE = range(5)


class Criterion(NamedTuple):
    """A cost, the distance inside it, and the rule that places a merged cluster."""

    cost: int = DISTANCE
    #: ``d2`` is the sum of ``|difference| ** power``, or the largest difference if infinite.
    power: float = 2.0
    placement: int = MEAN

    @property
    def is_product(self) -> bool:
        """Whether a matrix product and ``pair_cost`` are enough to bound the cost."""
        return self.power == 2 and self.cost != DENSITY


NEAREST = Criterion()


@jitable
def terms(cost: int, weight: Operand, sse: Operand) -> tuple[Operand, Operand]:
    """Return a cluster's ``offset`` and ``inverse_weight``."""
    zero = 0.0 * sse
    if cost == DISTANCE:
        return zero, zero + 0.5
    if cost == WARD:
        return zero, 1.0 / weight
    if cost == INTER:
        return sse / weight, zero + 0.5
    if cost == DICE:
        return zero, zero + weight
    return sse, 1.0 / weight


@jitable
def pair_cost(
    d2: Operand,
    offset_a: Operand,
    inverse_weight_a: Operand,
    offset_b: Operand,
    inverse_weight_b: Operand,
) -> Operand:
    """Return the cost of a pair from its terms; for ``density``, the merged ``sse``."""
    return (offset_a + offset_b) + d2 / (inverse_weight_a + inverse_weight_b)


@jitable
def finish(cost: int, value: Operand, merged_weight: Operand) -> Operand:
    """Turn ``pair_cost`` into the criterion."""
    if cost == DENSITY:
        return value * value / (merged_weight - 1.0)
    return value


@jitable
def merge_cost(
    cost: int, d2: Operand, weight_a: Operand, sse_a: Operand, weight_b: Operand, sse_b: Operand
) -> Operand:
    """Return the cost of merging two clusters whose means are ``d2`` apart."""
    offset_a, inverse_weight_a = terms(cost, weight_a, sse_a)
    offset_b, inverse_weight_b = terms(cost, weight_b, sse_b)
    return finish(
        cost,
        pair_cost(d2, offset_a, inverse_weight_a, offset_b, inverse_weight_b),
        weight_a + weight_b,
    )
