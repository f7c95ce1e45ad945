"""Generated inputs, hard ones among them."""

import numpy as np


def col(*values):
    return np.array(values, float)[:, None]


P = col(0, 1, 10, 11, 100, 101, 110, 111)
SHAPES = ("noise", "mixture", "grid", "copies", "offset", "tails", "far", "line")


def sample(shape, n, d, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n, d))
    centres = rng.normal(size=(7, d))[rng.integers(7, size=n)]
    return {
        "noise": lambda: noise,
        "mixture": lambda: noise + 5 * centres,
        "grid": lambda: rng.integers(4, size=(n, d)).astype(float),
        "copies": lambda: noise[rng.integers(n // 3 + 1, size=n)],
        "offset": lambda: noise + 1e10,
        "tails": lambda: noise * np.exp(4 * rng.normal(size=(n, 1))),
        "far": lambda: 1e-3 * noise + 1e6 * centres,
        "line": lambda: np.arange(n)[:, None] * np.ones(d),
    }[shape]()
