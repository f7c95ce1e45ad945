"""Jobs for a GPU, on generated rows. An aim is the most seconds on an H100."""

from . import gpu_peers, jobs
from .jobs import model
from .timed import Case, Timed


def _one_batch(X):
    size = min(1024, len(X) // 4)
    stream = model("StreamingFINCH").fit(X[: -2 * size]).partial_fit(X[-2 * size : -size])
    return lambda: stream.partial_fit(X[-size:]).lookup([0])


def _linkage(method, data, aim):
    return Case(method, data, jobs.linkage(method), gpu_peers.linkages(method), aim)


_FIRST_NEIGHBOURS = gpu_peers.neighbors(1) | {"blocked CuPy": gpu_peers.blocked_cupy}
_APPROXIMATE = jobs.fit(model, "FINCH", neighbors="approximate")
_HDBSCAN = jobs.fit(model, "HDBSCAN", min_cluster_size=15)
_BIRCH = jobs.fit(model, "Birch", n_clusters=50, max_subclusters=10_000)
CASES = {
    case.name: case
    for case in (
        Case("neighbours", "noise 1000000x128", jobs.neighbors, _FIRST_NEIGHBOURS, 0.5),
        Case("neighbours", "tight 1000000x32", jobs.neighbors, _FIRST_NEIGHBOURS, 0.5),
        Case("neighbours", "counts 1000000x34", jobs.neighbors, _FIRST_NEIGHBOURS, 0.5),
        Case(
            "15 neighbours", "noise 1000000x128", jobs.k_neighbors(15), gpu_peers.neighbors(15), 1
        ),
        Case("FINCH", "noise 1000000x128", jobs.first_level, {}, 1.5),
        _linkage("ward", "noise 1000000x32", 2),
        _linkage("ward", "tight 1000000x32", 2),
        _linkage("ward", "counts 1000000x34", 2),
        _linkage("ward", "mixture 120000x384", 0.3),
        _linkage("ward", "mixture 1000000x2", 0.4),
        _linkage("single", "noise 1000000x32", 2),
        *(
            _linkage(method, f"mixture {n}x32", aim)
            for method in ("average", "complete")
            for n, aim in ((20_000, 0.1), (100_000, 1))
        ),
        Case("HDBSCAN", "mixture 1000000x8", _HDBSCAN, {}, 1),
        Case("StreamingFINCH, a batch", "noise 1000000x128", Timed(_one_batch), {}, 0.05),
        Case("Birch", "mixture 10000000x128 float32", _BIRCH, {}, 1.5),
        Case("approximate FINCH", "mixture 10000000x128 float32", _APPROXIMATE, {}, 10),
    )
}
