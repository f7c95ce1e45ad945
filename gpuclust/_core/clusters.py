"""Cluster features as flat arrays, and the one float64 arithmetic that decides everything."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.arrays import arange, device, is_sparse, namespace, rounded_sqrt
from gpuclust._jit import jitable
from gpuclust._typing import Array, Operand

#: Inside this range, the fourth powers that the density criterion takes stay finite and normal.
SMALLEST, LARGEST = 1e-60, 1e60


class Clusters(NamedTuple):
    """Float64 summaries of ``n`` clusters. A row is a cluster of weight 1 and no spread.

    A centre is ``mean + residual``, where the residual is what rounding took from the mean. So
    two centres far from the origin still differ by the right amount.
    """

    weight: Array  # (n,)
    mean: Array  # (n, d). Rows on the host that are only read may be float32, which is exact.
    residual: Array  # (n, d), or one row of zeros that stands for all
    sse: Array  # (n,), the weighted sum of squared distances from the centre
    first_row: (
        Array  # (n,) int64, the first row in each. Ties go to the lower first row, not place.
    )


def from_rows(rows: Array, weight: Array | None = None) -> Clusters:
    """View rows as clusters, for reading only."""
    xp, on = namespace(rows), device(rows)
    n, d = rows.shape
    residual, sse = (xp.zeros(shape, dtype=xp.float64, device=on) for shape in ((1, d), n))
    return Clusters(sse + 1 if weight is None else weight, rows, residual, sse, arange(n, rows))


def empty_clusters(n: int, d: int) -> Clusters:
    """Return room for clusters on the host."""
    return Clusters(np.ones(n), np.zeros((n, d)), np.zeros((n, d)), np.zeros(n), np.arange(n))


def section(clusters: Clusters, span: slice) -> Clusters:
    """View a run of clusters."""
    weight, mean, residual, sse, first_row = clusters
    residual = residual[span, :] if residual.shape[0] > 1 else residual
    return Clusters(weight[span], mean[span, :], residual, sse[span], first_row[span])


def subset(clusters: Clusters, ids: Array) -> Clusters:
    """Copy some clusters into arrays of their own, which merges may overwrite."""
    xp = namespace(ids)
    mean = _taken_as_float64(clusters.mean, ids)
    if is_sparse(mean):  # Sparse rows hold their own residuals.
        residual = clusters.residual
    elif clusters.residual.shape[0] == 1 and clusters.mean.shape[0] > 1:
        residual = xp.zeros(mean.shape, dtype=xp.float64, device=device(mean))
    else:
        residual = xp.take(clusters.residual, ids, axis=0)
    weight, sse, first_row = (
        xp.take(part, ids) for part in (clusters.weight, clusters.sse, clusters.first_row)
    )
    return Clusters(weight, mean, residual, sse, first_row)


def _taken_as_float64(rows: Array, ids: Array) -> Array:
    xp = namespace(ids)
    taken = xp.take(rows, ids, axis=0)
    return taken.astype(np.float64, copy=False) if isinstance(taken, np.ndarray) else taken


def readonly_subset(clusters: Clusters, ids: Array) -> Clusters:
    """Like ``subset``, for reading only: rows go without residuals."""
    if clusters.residual.shape[0] > 1 or clusters.mean.shape[0] == 1:
        return subset(clusters, ids)
    xp, (weight, mean, residual, sse, first_row) = namespace(ids), clusters
    weight, mean, sse, first_row = (
        xp.take(part, ids, axis=0) for part in (weight, mean, sse, first_row)
    )
    return Clusters(weight, mean, residual, sse, first_row)


def renumbered(clusters: Clusters) -> Clusters:
    """Return the clusters with their positions for first rows, which then break ties."""
    return clusters._replace(first_row=arange(clusters.weight.shape[0], clusters.weight))


def concatenate(a: Clusters, b: Clusters) -> Clusters:
    """Return the clusters of ``a`` followed by those of ``b``."""
    xp = namespace(a.mean)
    a, b = (c._replace(residual=xp.broadcast_to(c.residual, c.mean.shape)) for c in (a, b))
    return Clusters(*(xp.concat(pair) for pair in zip(a, b, strict=True)))


@jitable
def difference(
    mean_a: Operand, residual_a: Operand, mean_b: Operand, residual_b: Operand
) -> Operand:
    """Return centre b less centre a."""
    return (mean_b - mean_a) + (residual_b - residual_a)


@jitable
def moved(mean: Operand, residual: Operand, step: Operand) -> tuple[Operand, Operand]:
    """Return the mean and residual of a centre after it moves by ``step``."""
    shift = step + residual
    result = mean + shift
    return result, shift - (result - mean)


@jitable
def raised(value: Operand, power: Operand, sqrt: Operand) -> Operand:
    """Return ``value ** power``, for a power above 0, from products and square roots.

    Those round alike on every processor, where each library's ``pow`` rounds in its own way.
    """
    exponent = 1.0  # Throughout, ``factor`` is ``value ** exponent``.
    factor = value
    while 2 * exponent <= power:
        exponent *= 2
        factor = factor * factor
    while exponent > power:
        exponent *= 0.5
        factor = sqrt(factor)
    result = factor
    missing = power - exponent
    while missing > 0:
        exponent *= 0.5
        factor = sqrt(factor)
        if missing >= exponent:
            missing -= exponent
            result = result * factor
    return result


def halving_sum(values: Array) -> Array:
    """Sum the last axis in the order that every backend uses.

    Pad with zeros to a power of two, then add the upper half to the lower until one is left.
    """
    xp = namespace(values)
    while (width := values.shape[-1]) > 1:
        half = 1 << ((width - 1).bit_length() - 1)
        folded = values[..., : width - half] + values[..., half:]
        if 2 * half > width:
            folded = xp.concat([folded, values[..., width - half : half]], axis=-1)
        values = folded
    return values[..., 0]


def power_sum(differences: Array, power: float) -> Array:
    """Return ``d2`` along the last axis: see ``Criterion.power``."""
    xp = namespace(differences)
    if power == 2:
        return halving_sum(differences * differences)
    if math.isinf(power):
        return xp.max(xp.abs(differences), axis=-1)
    return halving_sum(raised(xp.abs(differences), power, rounded_sqrt))
