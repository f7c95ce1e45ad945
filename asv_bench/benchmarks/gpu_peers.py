"""Other ways to do the GPU jobs. Each library is imported only when it runs, and takes float32."""

from .timed import Timed


def blocked_cupy(X):
    """Find first neighbours plainly: a float32 product and ``argmin``, a block at a time."""
    import cupy

    X = X.astype(cupy.float32)
    norms, ids, step = (X * X).sum(axis=1), [], max(1, 2**30 // len(X))
    for start in range(0, len(X), step):
        d2 = (-2 * X[start : start + step]) @ X.T
        d2 += norms
        own = cupy.arange(len(d2))
        d2[own, start + own] = cupy.inf
        ids.append(d2.argmin(axis=1))
    return cupy.concatenate(ids), None


def _on_float32(job, on_host=False):
    """Return a job whose conversion of the rows is not timed."""

    def prepare(X):
        rows = X.astype("float32")
        rows = rows.get() if on_host else rows
        return lambda: job(rows)

    return Timed(prepare)


def neighbors(k):
    """Return the peers' searches. Each finds the row itself as well."""

    def flashlib(X):
        import torch
        from flashlib import flash_knn

        rows = torch.from_dlpack(X)
        return flash_knn(rows, rows, k + 1)

    def cuml(X):
        from cuml.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=k + 1).fit(X).kneighbors(X)

    return {"flashlib": _on_float32(flashlib), "cuML": _on_float32(cuml)}


def linkages(method):
    def cuhc(X):
        import cuhc

        return cuhc.linkage(X, method=method)

    def cuml(X):
        from cuml.cluster import AgglomerativeClustering

        return AgglomerativeClustering(n_clusters=2, linkage=method).fit(X)

    found = {"cuhc": _on_float32(cuhc, on_host=True)}
    return found | {"cuML": _on_float32(cuml)} if method == "single" else found


def hdbscan(min_cluster_size):
    def cuhc(X):
        import cuhc

        return cuhc.HDBSCAN(min_cluster_size=min_cluster_size).fit(X)

    def cuml(X):
        from cuml.cluster import HDBSCAN

        return HDBSCAN(min_cluster_size=min_cluster_size).fit(X)

    return {"cuhc": _on_float32(cuhc, on_host=True), "cuML": _on_float32(cuml)}
