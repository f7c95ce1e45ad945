"""Other libraries' ways to do each job. Each is imported only when it runs."""

import importlib

import numpy as np

from .timed import Timed


def linkages(method, metric="euclidean", matrix=True):
    def call(module, function):
        return lambda X: getattr(importlib.import_module(module), function)(X, method, metric)

    found = {"fastcluster": call("fastcluster", "linkage")} if matrix else {}
    if method in ("ward", "centroid", "median"):
        found["fastcluster vector"] = call("fastcluster", "linkage_vector")
    return found


def scipy_linkage(method, **options):
    from scipy.cluster.hierarchy import linkage

    return lambda X: linkage(X, method, **options)


def quitefastmst(X):
    from quitefastmst import mst_euclid

    return np.repeat(mst_euclid(X)[0][:, None], 4, axis=1)


def hdbscans(size):
    """Return whole fits, and quitefastmst's tree alone. Two count neighbours without the row."""

    def fit(module, **options):
        def job(X):
            make = importlib.import_module(module).HDBSCAN
            return np.asarray(make(min_cluster_size=size, **options).fit_predict(X))

        return job

    def tree_alone(X):
        importlib.import_module("quitefastmst").mst_euclid(X, M=size - 1)

    return {
        "hdbscan-rs": fit("hdbscan_rs"),
        "fast_hdbscan": fit("fast_hdbscan", min_samples=size - 1),
        "scikit-learn": fit("sklearn.cluster", copy=True, n_jobs=-1),
        "quitefastmst": tree_alone,
    }


def faiss_knn(X):
    import faiss

    X = X.astype(np.float32)
    return _others(faiss.knn(X, X, 2)[1])


def whole_product(X):
    """Compute the float32 n x n product, in blocks that stay in cache, and do nothing with it.

    A search built on BLAS cannot take less than half this time.
    """
    X, out = X.astype(np.float32), np.empty((1024, 2048), np.float32)
    for top in range(0, len(X), 1024):
        for left in range(0, len(X), 2048):
            a, b = X[top : top + 1024], X[left : left + 2048]
            np.matmul(a, b.T, out=out[: len(a), : len(b)])


def kd_tree_k(k):
    def search(X):
        from scipy.spatial import KDTree

        KDTree(X).query(X, k + 1, workers=-1)

    return search


def kd_tree(X):
    from scipy.spatial import KDTree

    return _others(KDTree(X).query(X, 2, workers=-1)[1])


def _others(pairs):
    return np.where(pairs[:, 0] == np.arange(len(pairs)), pairs[:, 1], pairs[:, 0]), None


def finch_clust(X):
    from finch import FINCH

    return FINCH(X, distance="euclidean", verbose=False)[0][:, 0]


def faiss_index(recipe, option):
    """Return a job that times the cheapest doubling of an option that finds 95% of neighbours."""

    def search(X, effort):
        import faiss

        X = X.astype(np.float32)
        index = faiss.index_factory(X.shape[1], recipe.format(cells=max(4, int(len(X) ** 0.5))))
        index.train(X)
        index.add(X)
        faiss.ParameterSpace().set_index_parameter(index, option, effort)
        return _others(index.search(X, 2)[1])

    return _at_95_percent(search, (1, 2, 4, 6, 8, 12, 16, 32, 64, 128, 256))


def pynndescent():
    def search(X, effort):
        from pynndescent import NNDescent

        return _others(NNDescent(X, n_neighbors=effort, random_state=0).neighbor_graph[0])

    return _at_95_percent(search, (5, 10, 20, 30, 45, 60))


def recall(X, ids):
    """Return the share of a sample whose neighbour is as near as any."""
    sample = np.random.default_rng(0).choice(len(X), min(len(X), 1000), replace=False)
    norms, hits = np.einsum("ij,ij->i", X, X), 0
    for part in np.array_split(sample, 20):
        d2 = norms - 2 * X[part] @ X.T
        d2[np.arange(len(part)), part] = np.inf
        best, found = (np.linalg.norm(X[part] - X[j], axis=1) for j in (d2.argmin(1), ids[part]))
        hits += np.count_nonzero(found <= best)
    return hits / len(sample)


def _at_95_percent(search, efforts):
    def prepare(X):
        effort = next((e for e in efforts if recall(X, search(X, e)[0]) >= 0.95), efforts[-1])
        return lambda: search(X, effort)

    return Timed(prepare)


def betula(k):
    def fit(X):
        from betula_cluster import Betula

        return Betula(k, feature="spherical", method="ward", max_leaves=2000).fit_predict(X)

    return fit


def scikit_learn(name, **options):
    import sklearn.cluster

    return getattr(sklearn.cluster, name)(**options)


def river(name, first, **options):
    """Return a job that learns, then predicts, each row after the first so many."""

    def prepare(X):
        from river import cluster

        model, rows = getattr(cluster, name)(**options), [dict(enumerate(x)) for x in X.tolist()]
        start = min(first, len(X) // 2)
        for row in rows[:start]:
            model.learn_one(row)
        return lambda: [(model.learn_one(row), model.predict_one(row)) for row in rows[start:]]

    return Timed(prepare)
