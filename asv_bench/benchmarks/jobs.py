"""Our ways to do each job, through each interface."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gpuclust

from .timed import Timed


def linkage(method, metric="euclidean", **options):
    return lambda X: gpuclust.linkage(X, method, metric, **options)


def neighbors(X):
    return gpuclust.nearest_neighbors(X)


def k_neighbors(k):
    return lambda X: gpuclust.nearest_neighbors(X, k=k)


def approximate_neighbors(X):
    from gpuclust._core.clusters import from_rows
    from gpuclust._neighbors.approximate import approximate_neighbors
    from gpuclust._neighbors.nearest import first_neighbors

    return first_neighbors(from_rows(X), 2.0, lambda *job: approximate_neighbors(*job, seed=0))


def model(name, **options):
    return getattr(gpuclust, name)(**options)


def fit(make, name, **options):
    return lambda X: make(name, **options).fit(X).labels_


def first_level(X):
    levels = gpuclust.FINCH().fit(X).partitions_
    return levels[:, 0] if levels.shape[1] else np.zeros(len(X), int)


def predict(make, name, **options):
    def prepare(X):
        fitted = make(name, **options).fit(X[:20_000])
        return lambda: fitted.predict(X)

    return Timed(prepare)


def in_batches(make, name, size, **options):
    def feed(X):
        stream = make(name, **options)
        for start in range(0, len(X), size):
            stream.partial_fit(X[start : start + size])

    return feed


def row_by_row(name, first, predicting=True, **options):
    """Return a job that times the rows from ``first`` on, which may count from the end."""

    def prepare(X):
        start = max(len(X) + first, 1) if first < 0 else min(first, len(X) // 2)
        stream = model(name, **options).partial_fit(X[:start]).partial_fit(X[:1])

        def feed():
            for row in X[start:, None]:
                stream.partial_fit(row)
                if predicting:
                    stream.predict(row)

        return feed

    return Timed(prepare)


def condensed(job):
    def prepare(X):
        from scipy.spatial.distance import pdist

        distances = pdist(X)
        return lambda: job(distances)

    return Timed(prepare)


def on_a_file(*arguments):
    """Return a job that runs Python on the rows as a CSV file, with IN and OUT filled in."""

    def prepare(X):
        import pyarrow as pa
        import pyarrow.csv

        folder = tempfile.TemporaryDirectory()
        paths = {name: str(Path(folder.name, f"{name}.csv")) for name in ("IN", "OUT")}
        columns = {f"x{i}": column for i, column in enumerate(X.T.round(6))}
        pa.csv.write_csv(pa.table(columns), paths["IN"])
        command = [sys.executable, *(paths.get(argument, argument) for argument in arguments)]
        return lambda: (subprocess.run(command, check=True, capture_output=True), folder)

    return Timed(prepare)


def command(*options):
    return on_a_file("-m", "gpuclust", "cluster", "IN", "-o", "OUT", *options)


def on_workers(workers, name, n, d, chunk, **options):
    """Return a job that fits lazily generated rows on one-thread worker processes."""

    def prepare(_):
        import dask.array as da
        from distributed import Client

        from .data import scaled

        client = Client(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        sizes = (scaled(chunk),) * (n // chunk), (d,)
        X = da.map_blocks(_chunk, sizes[0][0], d, chunks=sizes, meta=np.empty((0, d)))
        model(name, **options).fit(X.blocks[:4])
        return lambda: (model(name, **options).fit(X), client)

    return Timed(prepare)


def _chunk(n, d, block_id=None):
    rng, centres = np.random.default_rng(block_id), np.random.default_rng(0).normal(size=(50, d))
    return rng.standard_normal((n, d)) + (4 if d < 100 else 0) * centres[rng.integers(50, size=n)]
