"""The headline jobs with their aims, and a sweep over shapes that nothing was tuned to."""

from . import jobs, kinds, peers
from .data import SHAPES
from .jobs import model
from .peers import scikit_learn
from .timed import Case, Timed, ready

MIXTURE, MNIST, COVTYPE = "mixture 20000x32", "mnist_test", "covtype minmax"
SCIPY_METHODS = ("single", "complete", "average", "weighted", "ward", "centroid", "median")
_READ_TWICE_WRITE_ONCE = """
import sys, pyarrow.csv as csv
for batch in csv.open_csv(sys.argv[1]): pass
batches = csv.open_csv(sys.argv[1])
with csv.CSVWriter(sys.argv[2], batches.schema) as out:
    for batch in batches: out.write(batch)
"""
_PANDAS = """
import sys, pandas, sklearn.cluster
table = pandas.read_csv(sys.argv[1])
labels = sklearn.cluster.AgglomerativeClustering(10).fit_predict(table)
table.assign(cluster=labels).to_csv(sys.argv[2], index=False)
"""


def _linkage(method, data, aim=1, metric="euclidean", matrix=True):
    others = peers.linkages(method, metric, matrix)
    if method == "single":
        others = {"quitefastmst": peers.quitefastmst}
    name = method if metric == "euclidean" else f"{method} {metric}"
    return Case(name, data, jobs.linkage(method, metric), others, aim)


def _birch(data, k=50, aim=1):
    ours = jobs.fit(model, "Birch", n_clusters=k)
    return Case("Birch", data, ours, {"betula-cluster": peers.betula(k)}, aim)


def _batch():
    yield from (_linkage("ward", data, 15) for data in (MNIST, MIXTURE))
    yield _linkage("ward", "birch1", 40, matrix=False)
    yield _linkage("average", "mixture 20000x384", 15, "cosine")
    for method, plane_aim in (("complete", 100), ("average", 40), ("weighted", 40)):
        yield _linkage(method, MIXTURE, 15)
        yield _linkage(method, "mixture 20000x2", plane_aim)
        yield _linkage(method, MNIST, 20)
    yield _linkage("average", "noise 20000x32", 2)
    ours = jobs.linkage("average", optimal_ordering=True)
    others = {"SciPy": peers.scipy_linkage("average", optimal_ordering=True)}
    yield Case("average, optimal ordering", "mixture 2000x8", ours, others, 10)
    for method in ("centroid", "median"):
        yield from (_linkage(method, data, 6) for data in (MIXTURE, MNIST, "noise 20000x32"))
    for method in ("ward", "centroid"):
        yield from (_linkage(method, data) for data in ("simplex 500x1000", "onehot 4000x300"))
    yield from (_linkage("single", data, 2) for data in (MIXTURE, MNIST))
    yield _linkage("single", "mixture 1000000x2", 1.5)
    ours = jobs.fit(model, "HDBSCAN", min_cluster_size=15)
    for data, aim in ((MNIST, 20), (MIXTURE, 5), ("mixture 200000x5", 1.25)):
        yield Case("HDBSCAN", data, ours, peers.hdbscans(15), aim)
    yield Case("neighbours", "noise 50000x128", jobs.neighbors, {"faiss": peers.faiss_knn}, 4)
    yield Case("neighbours", "noise 1000000x3", jobs.neighbors, {"KDTree": peers.kd_tree}, 1.5)
    yield Case("FINCH", MNIST, jobs.first_level, {"finch-clust": peers.finch_clust}, 4)


def _search():
    product = {"the product": peers.whole_product}
    for data in (MNIST, "noise 50000x128", "embeddings 30000x384"):
        yield Case("neighbours", data, jobs.neighbors, product, 5)
        yield Case("15 neighbours", data, jobs.k_neighbors(15), product, 3)
        yield Case("ward", data, jobs.linkage("ward"), product, 1.25)
    others = {"KDTree": peers.kd_tree_k(15)}
    yield Case("15 neighbours", "noise 1000000x3", jobs.k_neighbors(15), others, 3)


def _approximate():
    others = {
        "faiss IVF": peers.faiss_index("IVF{cells},Flat", "nprobe"),
        "faiss HNSW": peers.faiss_index("HNSW16", "efSearch"),
        "pynndescent": peers.pynndescent(),
    }
    for data in ("mixture 200000x128", "covtype"):
        yield Case("neighbours at 95%", data, jobs.approximate_neighbors, others, 2)


def _streams():
    yield _birch(COVTYPE, 7, 2)
    for size in ("1000000x2", "200000x128", "100000x768"):
        yield _birch(f"mixture {size}", 50, 2)
    ours = jobs.fit(model, "StreamingHAC", n_clusters=20)
    yield Case("StreamingHAC", "mixture 1000000x16", ours, {"betula-cluster": peers.betula(20)})
    ours, theirs = (jobs.fit(make, "Birch", threshold=0.5) for make in (model, scikit_learn))
    yield Case("Birch, threshold 0.5", COVTYPE, ours, {"scikit-learn": theirs}, 25)
    ours = jobs.fit(model, "StreamingHAC", n_clusters=7, linkage="density", min_window=25)
    yield Case("StreamingHAC, density", COVTYPE, ours, {"betula-cluster": peers.betula(7)})
    river = {  # Each holds about 50 summaries of these rows.
        "CluStream": peers.river("CluStream", 2000, n_macro_clusters=10, max_micro_clusters=50),
        "DBSTREAM": peers.river("DBSTREAM", 2000, clustering_threshold=4.6, fading_factor=1e-4),
    }
    for name, size in (("Birch", {"max_subclusters": 80}), ("StreamingHAC", {"min_window": 33})):
        ours = jobs.row_by_row(name, 2000, n_clusters=10, refresh_every=1000, **size)
        yield Case(f"{name}, learn and predict a row", "mixture 3000x8", ours, river, 2)
    ours = jobs.row_by_row("Birch", 2000, n_clusters=40, refresh_every=1000)
    yield Case("Birch of 2,000, learn and predict a row", "mixture 3000x8", ours, river, 2)
    ours = jobs.in_batches(model, "StreamingFINCH", 1)
    yield Case("StreamingFINCH by rows", MNIST, ours, {"finch-clust": peers.finch_clust}, 1 / 5)
    ours = jobs.in_batches(model, "StreamingFINCH", 256)
    yield Case("StreamingFINCH by 256", MNIST, ours, {"our FINCH": jobs.first_level}, 1 / 4)
    for representative in ("mean", "mean_of_means"):
        ours = jobs.row_by_row("StreamingFINCH", -3000, False, representative=representative)
        fewer = {"10,000 held": Timed(lambda X, job=ours: ready(job, X[:13_000]))}
        yield Case(f"3,000 updates, {representative}", "noise 1003000x2", ours, fewer, 1 / 3)


def _on_every(step, job):
    return Timed(lambda X: ready(job, X[::step].copy()))


def _kinds():
    yield from kinds.cases()


def _scale():
    small = Timed(lambda X: ready(jobs.linkage("ward"), X[: len(X) // 10]))
    yield Case("ward", "mixture 1000000x2", jobs.linkage("ward"), {"a tenth": small}, 1 / 15)
    for data in ("covtype", "kddcup99_10pct"):
        yield Case("ward", data, jobs.linkage("ward"), {})
        yield Case("FINCH", data, jobs.first_level, {})
    for method in ("average", "complete"):
        ours = jobs.linkage(method)
        yield Case(method, "mixture 100000x32", ours, {"a fifth": _on_every(5, ours)}, 1 / 30)
    ours = jobs.linkage("complete")
    yield Case("complete", "mixture 1000000x2", ours, {"a tenth": _on_every(10, ours)}, 1 / 15)
    ours = jobs.linkage("average")
    yield Case("average", "arxiv_map", ours, {"a sixth": _on_every(6, ours)}, 1 / 40)
    ours = jobs.linkage("average", optimal_ordering=True)
    yield Case("average, optimal ordering", "nci60_genes", ours, {})
    copying = {"Arrow's copy": jobs.on_a_file("-c", _READ_TWICE_WRITE_ONCE, "IN", "OUT")}
    ours = jobs.command("--method", "birch", "-k", "50")
    yield Case("command, birch, 2 GB", "mixture 6700000x32", ours, copying, 1 / 2)
    for name, n, d, chunk, options in (
        ("Birch", 20_000_000, 32, 500_000, {"n_clusters": 50}),
        ("FINCH", 100_000, 128, 12_500, {}),
    ):
        two, one = (jobs.on_workers(count, name, n, d, chunk, **options) for count in (2, 1))
        yield Case(f"Dask {name} {n}x{d}, 2 workers", "noise 2x2", two, {"1 worker": one}, 1.7)


def _small():
    for method in SCIPY_METHODS:
        ours, theirs = jobs.linkage(method), peers.scipy_linkage(method)
        for data in ("mixture 200x8", "mixture 2000x8"):
            yield Case(method, data, ours, {"SciPy": theirs})
        others = {"SciPy": jobs.condensed(theirs)}
        yield Case(f"{method}, condensed", "mixture 10000x8", jobs.condensed(ours), others)


def _sweep():
    for number, shape in enumerate(SHAPES):
        dtype = " float32" * (number % 2)
        for size in ("8000x2", "8000x16", "3000x1024"):
            data = f"{shape} {size}{dtype}"
            yield from (_linkage(m, data) for m in ("ward", "average", "centroid", "single"))
            yield Case("FINCH", data, jobs.first_level, {"finch-clust": peers.finch_clust})
        for size in ("1000000x2", "100000x16", "10000x1024"):
            data, low = f"{shape} {size}{dtype}", size.endswith("x2")
            others = {"KDTree": peers.kd_tree} if low else {"faiss": peers.faiss_knn}
            yield Case("neighbours", data.replace("100000x", "30000x"), jobs.neighbors, others)
            yield _birch(data, 10)
            ours = jobs.fit(model, "StreamingHAC", n_clusters=10, min_window=25)
            yield Case("StreamingHAC", data, ours, {"betula-cluster": peers.betula(10)})


def _interfaces():
    def both(job, *arguments, **options):
        ours, theirs = (job(make, *arguments, **options) for make in (model, scikit_learn))
        return ours, {"scikit-learn": theirs}

    for data in ("mixture 200x8", "mixture 10000x8"):
        for method in ("ward", "single", "complete"):
            pair = both(jobs.fit, "AgglomerativeClustering", n_clusters=10, linkage=method)
            yield Case(f"estimator, {method}", data, *pair)
        yield Case("Birch, threshold 2", data, *both(jobs.fit, "Birch", threshold=2.0))
        script = {"pandas and scikit-learn": jobs.on_a_file("-c", _PANDAS, "IN", "OUT")}
        yield Case("command, ward", data, jobs.command("-k", "10"), script)
    for data in ("mixture 200x8", "mixture 200000x8"):
        yield Case("Birch.predict", data, *both(jobs.predict, "Birch", threshold=2.0))
    for size in (10, 1000):
        pair = both(jobs.in_batches, "Birch", size, threshold=2.0)
        yield Case(f"Birch.partial_fit by {size}", "mixture 10000x8", *pair)


GROUPS = {
    group.__name__[1:]: {case.name: case for case in group()}
    for group in (
        _batch,
        _search,
        _approximate,
        _streams,
        _kinds,
        _scale,
        _small,
        _interfaces,
        _sweep,
    )
}
