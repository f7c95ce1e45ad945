"""Cases on sparse rows, bits and places."""

import numpy as np

import gpuclust

from . import jobs, peers
from .timed import Case, Timed, ready

TEXTS = "banking77 tfidf"


def _as_heights(distances):
    """Return distances in the shape of a tree, so that their mean is reported as the quality."""
    return np.repeat(distances.reshape(-1, 1), 4, axis=1)


def _neighbors(metric):
    return lambda X: _as_heights(gpuclust.nearest_neighbors(X, metric=metric)[1])


def _cosine_by_scikit_learn(X):
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=1, metric="cosine", n_jobs=-1).fit(X)
    return _as_heights(search.kneighbors()[0])


def _linkage_of_cosines(method):
    def run(X):
        from fastcluster import linkage
        from scipy.spatial.distance import squareform
        from sklearn.metrics.pairwise import cosine_distances

        return linkage(squareform(cosine_distances(X), checks=False), method, preserve_input=False)

    return run


def _single_in_space(X):
    from gpuclust._core.sphere import on_sphere

    return ready(jobs.linkage("single"), on_sphere(X))


def cases():
    others = {"scikit-learn": _cosine_by_scikit_learn}
    yield Case("neighbours cosine", TEXTS, _neighbors("cosine"), others, 3)
    for method in ("single", "average", "complete"):
        others = {"fastcluster": _linkage_of_cosines(method)}
        yield Case(f"{method} cosine", TEXTS, jobs.linkage(method, "cosine"), others, 2)
    yield Case("FINCH cosine", "sparse 20000x50000", gpuclust.FINCH(metric="cosine").fit, {})
    others = {"SciPy": peers.scipy_linkage("average", metric="jaccard")}
    ours = jobs.linkage("average", "jaccard")
    yield Case("average jaccard", "fingerprints 5000", ours, others, 50)
    others = {"our Euclidean": _neighbors("euclidean")}
    yield Case("neighbours jaccard", "fingerprints", _neighbors("jaccard"), others, 1 / 1.5)
    others = {"our Euclidean": Timed(_single_in_space)}
    ours = jobs.linkage("single", "haversine")
    yield Case("single haversine", "cities radians", ours, others, 1 / 1.5)
