"""What it costs to merge two clusters.

Every criterion has the form ``base_a + base_b + d2 / (ease_a + ease_b)``, where ``d2`` is the
squared distance between the means and each cluster supplies its own two terms:

========  ============  ==========
cost      base          ease
========  ============  ==========
distance  0             1/2
ward      0             1 / weight
inter     sse / weight  1/2
intra     sse           1 / weight
========  ============  ==========

``density`` is a rising function of ``intra``. So one search serves them all, a cost is symmetric
to the bit, and a lower bound on ``d2`` gives a lower bound on the cost.

The formulas are arithmetic only: they run unchanged on arrays, in numba and in Triton.
"""

from typing import NamedTuple

from gpuclust._jit import jitable
from gpuclust._typing import Operand

DISTANCE, WARD, INTER, INTRA, DENSITY = range(5)
#: Merging mutual partners never brings the result nearer to a third cluster.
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
    """Return a cluster's ``base`` and ``ease``."""
    zero = 0.0 * sse
    if cost == DISTANCE:
        return zero, zero + 0.5
    if cost == WARD:
        return zero, 1.0 / weight
    if cost == INTER:
        return sse / weight, zero + 0.5
    return sse, 1.0 / weight


@jitable
def pair_cost(
    d2: Operand, base_a: Operand, ease_a: Operand, base_b: Operand, ease_b: Operand
) -> Operand:
    """Return the cost of a pair from its terms; for ``density``, the merged ``sse``."""
    return (base_a + base_b) + d2 / (ease_a + ease_b)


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
    base_a, ease_a = terms(cost, weight_a, sse_a)
    base_b, ease_b = terms(cost, weight_b, sse_b)
    return finish(cost, pair_cost(d2, base_a, ease_a, base_b, ease_b), weight_a + weight_b)
