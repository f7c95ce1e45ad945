"""Seeded inputs. GPUCLUST_BENCH_SCALE, such as 0.01, shrinks them all."""

import os
from pathlib import Path

import numpy as np

SCALE = float(os.environ.get("GPUCLUST_BENCH_SCALE", 1))
SHAPES = ("noise", "mixture", "tight", "tails", "sorted", "copies", "grid", "chain")


def scaled(n):
    return max(min(n, 200), int(n * SCALE))


def generated(shape, n, d, dtype="float64"):
    n, rng = scaled(n), np.random.default_rng([n, d])
    X = rng.standard_normal((n, d))
    if shape in ("mixture", "tight", "sorted"):
        spread = 1000 if shape == "tight" else 20 if d <= 3 else 4
        X += spread * rng.standard_normal((50, d))[rng.integers(50, size=n)]
    if shape == "sorted":
        X = X[np.argsort(X[:, 0])]
    elif shape == "tails":
        X *= np.exp(2 * rng.standard_normal((n, 1)))
    elif shape == "copies":
        X = X[rng.integers(n // 10, size=n)]
    elif shape == "grid":
        X = rng.integers(max(2, round(n ** (1 / d))), size=(n, d))
    elif shape == "chain":
        X = np.arange(n)[:, None] ** 1.5 * X[0]
    return X.astype(dtype, copy=False)


def labelled(name):
    """Return a real set's rows, with medians in the gaps, and its classes."""
    if "GPUCLUST_DATA" not in os.environ:
        raise NotImplementedError("GPUCLUST_DATA is not set")
    with np.load(Path(os.environ["GPUCLUST_DATA"], "data", f"{name}.npz")) as stored:
        n = scaled(len(stored["y"]))
        X, y = stored["X"][:n].astype(float), stored["y"][:n]
    return np.where(np.isnan(X), np.nanmedian(X, axis=0), X) if np.isnan(X).any() else X, y


def rows(spec):
    """Return the rows of "mixture 20000x32", "noise 500x8 float32" or "covtype minmax"."""
    name, *rest = spec.split()
    if name in SHAPES:
        return generated(name, *map(int, rest[0].split("x")), *rest[1:])
    X = labelled(name)[0]
    return (X - X.min(axis=0)) / np.maximum(np.ptp(X, axis=0), 1e-300) if rest else X
