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
    elif shape == "onehot":  # three categories, with a third of the columns each
        X = np.eye(d // 3)[rng.integers(d // 3, size=(n, 3))].reshape(n, -1)
    elif shape == "simplex":
        X = np.eye(n, d)
    elif shape == "chain":
        X = np.arange(n)[:, None] ** 1.5 * X[0]
    elif shape == "counts":
        X = _counts(rng, n, d)
    elif shape == "embeddings":
        X = _embeddings(rng, X)
    return X.astype(dtype, copy=False)


def _counts(rng, n, d):
    """Return rows like network logs: a few huge counts, rates in hundredths, and many repeats."""
    kinds = rng.choice(20, size=n, p=0.5 ** np.minimum(np.arange(1, 21), 19))
    typical = np.where(
        np.arange(d) < 6, np.exp(4 + 3 * rng.normal(size=(20, d))), rng.random((20, d))
    )
    changed = np.where(rng.random((n, d)) < 0.1, np.exp(rng.normal(size=(n, d))), 1.0)
    X = typical[kinds] * changed
    return np.where(np.arange(d) < 6, X.round(), X.clip(0, 1).round(2))


def _embeddings(rng, noise):
    """Return unit rows like those of a text model: many loose topics, and a decaying spectrum."""
    n, d = noise.shape
    X = (noise + rng.standard_normal((300, d))[rng.integers(300, size=n)]) / np.sqrt(
        10 + np.arange(d)
    )
    X = X @ np.linalg.qr(rng.standard_normal((d, d)))[0]
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def path_of(name):
    if "GPUCLUST_DATA" not in os.environ:
        raise NotImplementedError("GPUCLUST_DATA is not set")
    return Path(os.environ["GPUCLUST_DATA"], "data", f"{name}.npz")


def labelled(name):
    """Return a real set's rows, with medians in the gaps, and its classes."""
    with np.load(path_of(name)) as stored:
        n = scaled(len(stored["y"]))
        X, y = stored["X"][:n].astype(float), stored["y"][:n]
    return np.where(np.isnan(X), np.nanmedian(X, axis=0), X) if np.isnan(X).any() else X, y


def tfidf():
    """Return the TF-IDF of Banking77's words and pairs of words."""
    import pandas
    from sklearn.feature_extraction.text import TfidfVectorizer

    if "GPUCLUST_DATA" not in os.environ:
        raise NotImplementedError("GPUCLUST_DATA is not set")
    table = pandas.read_csv(Path(os.environ["GPUCLUST_DATA"], "files", "banking77-train.csv"))
    return TfidfVectorizer(ngram_range=(1, 2)).fit_transform(table.iloc[: scaled(len(table)), 0])


def sparse(n, d):
    """Return rows of 15 entries on average."""
    from scipy.sparse import random_array

    return random_array((scaled(n), d), density=15 / d, format="csr", rng=0)


def rows(spec):
    """Return the rows of "mixture 20000x32", "noise 500x8 float32" or "covtype minmax"."""
    name, *rest = spec.split()
    if name in (*SHAPES, "counts", "embeddings", "onehot", "simplex"):
        return generated(name, *map(int, rest[0].split("x")), *rest[1:])
    if name == "sparse":
        return sparse(*map(int, rest[0].split("x")))
    if rest == ["tfidf"]:
        return tfidf()
    X = labelled(name)[0]
    if rest and rest[0].isdigit():
        return X[: int(rest[0])]
    if rest == ["radians"]:
        return np.radians(X)
    return (X - X.min(axis=0)) / np.maximum(np.ptp(X, axis=0), 1e-300) if rest else X
