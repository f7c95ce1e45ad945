"""Jobs for a GPU, on generated rows. An aim is the most seconds on an H100."""

from . import jobs
from .jobs import model
from .timed import Case, Timed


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


def _one_batch(X):
    size = min(1024, len(X) // 4)
    stream = model("StreamingFINCH").fit(X[: -2 * size]).partial_fit(X[-2 * size : -size])
    return lambda: stream.partial_fit(X[-size:]).lookup([0])


_APPROXIMATE = jobs.fit(model, "FINCH", neighbors="approximate")
_BIRCH = jobs.fit(model, "Birch", n_clusters=50, max_subclusters=10_000)
CASES = {
    case.name: case
    for case in (
        Case("neighbours", "noise 1000000x128", jobs.neighbors, {"blocked CuPy": blocked_cupy}, 1),
        Case("FINCH", "noise 1000000x128", jobs.first_level, {}, 1.5),
        Case("ward", "noise 1000000x32", jobs.linkage("ward"), {}, 5),
        Case("ward", "mixture 120000x384", jobs.linkage("ward"), {}, 0.5),
        Case("ward", "mixture 1000000x2", jobs.linkage("ward"), {}, 0.5),
        Case("single", "noise 1000000x32", jobs.linkage("single"), {}, 5),
        *(
            Case(method, f"mixture {n}x32", jobs.linkage(method), {}, aim)
            for method in ("average", "complete")
            for n, aim in ((20_000, 0.1), (100_000, 1))
        ),
        Case("StreamingFINCH, a batch", "noise 1000000x128", Timed(_one_batch), {}, 0.05),
        Case("Birch", "mixture 10000000x128 float32", _BIRCH, {}, 2),
        Case("approximate FINCH", "mixture 10000000x128 float32", _APPROXIMATE, {}, 10),
    )
}
