"""Hamming's, Dice's and Jaccard's distances, from ``d2`` and two squared lengths.

Between rows of 0 and 1, ``d2`` counts the bits that differ, and a squared length those that are
set. The same formulas suit the means of such rows, and for Jaccard's they are then Tanimoto's.
"""

import math

import numpy as np

from gpuclust._core.arrays import is_sparse, namespace
from gpuclust._jit import jitable, kernel
from gpuclust._typing import Array, HostArray, Operand

HAMMING, DICE, JACCARD = range(3)
BIT_METRICS = {"hamming": HAMMING, "dice": DICE, "jaccard": JACCARD}
#: Stands for the squared length of a row of zeros, so that two are at distance 0, and not NaN.
#: Adding it changes no count.
EMPTY = 2.0**-60
NOT_BITS = (
    "Means have a {} distance only if every value is 0 or 1. Use X != 0, or one-hot encode "
    "categories."
)
_MOST_CONVERGENTS = 36  # reaches any denominator up to ten million


def are_bits(rows: Array) -> bool:
    """Say whether every value is 0 or 1."""
    values = rows.entries.values if is_sparse(rows) else rows
    if isinstance(values, np.ndarray) and values.dtype == np.float64:
        return _count_other_values(values.ravel()) == 0
    return bool(namespace(values).all((values == 0) | (values == 1)))


@kernel
def _count_other_values(values: HostArray) -> int:
    count = 0
    for k in range(len(values)):
        count += (values[k] != 0) & (values[k] != 1)
    return count


@jitable
def bit_distance(kind: int, d2: Operand, squared_lengths: Operand, columns: int) -> Operand:
    """Return the distance between two points, given the sum of their squared lengths."""
    if kind == HAMMING:
        return d2 / columns
    if kind == DICE:
        return d2 / squared_lengths
    return 2 * d2 / (squared_lengths + d2)


def jaccard_from_dice(dice: Array) -> Array:
    """Return Jaccard's distance, rounded once, as if it had been computed from the counts.

    People cut at heights such as 0.4, which many pairs have exactly, so the last bit matters.
    A continued fraction finds the two counts again from their ratio.
    """
    xp = namespace(dice)
    jaccard = xp.where(dice < math.inf, 2 * dice / (1 + xp.minimum(dice, 2.0)), math.inf)
    is_open = (dice > 1e-8) & (dice < 1)
    rest = xp.where(is_open, dice, 1.0)
    differing = xp.zeros_like(dice)
    total = xp.ones_like(dice)
    differing_before = total
    total_before = differing
    for _ in range(_MOST_CONVERGENTS):
        if not bool(xp.any(is_open)):
            break
        whole = xp.floor(1 / rest)
        rest = 1 / rest - whole
        differing, differing_before = whole * differing + differing_before, differing
        total, total_before = whole * total + total_before, total
        is_found = is_open & (differing / total == dice)
        jaccard = xp.where(is_found, bit_distance(JACCARD, differing, total, 0), jaccard)
        is_open = is_open & ~is_found & (rest > 1e-8) & (total < 1e7)
        rest = xp.where(is_open, rest, 1.0)
    return jaccard
