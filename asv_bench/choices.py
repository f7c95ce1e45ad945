"""Score the automatic choices beside the best cuts, as Markdown. It needs GPUCLUST_DATA."""

import warnings

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from asv_bench.benchmarks.data import labelled
from asv_bench.papers import table
from gpuclust import FINCH, AgglomerativeClustering, Birch, StreamingHAC, cut

LABELLED = (
    *("iris_uci", "wine", "wdbc", "bcw_original", "abalone", "aggregation", "compound"),
    *("mice_protein", "mnist_test", "birch1", "banking77_minilm", "outdoor_stream"),
)
#: Only the summaries take these, for the sake of time.
LARGE = ("covtype", "kddcup99_10pct")
SEEDS = range(1000, 1040)  # The rules were chosen on other seeds.
MOST_TRIED = 150  # clusters, in the search for the best cut
MOST_SCORED = 10_000  # rows


def mixture(seed):
    """Return 2 to 60 clusters of unequal sizes and shapes, which may touch or have heavy tails."""
    rng = np.random.default_rng(seed)
    k = int(np.exp(rng.uniform(np.log(2), np.log(60))))
    d = rng.choice([2, 3, 5, 10, 30, 100])
    n = max(25 * k, rng.choice([200, 1000, 3000]))
    y = rng.choice(k, n, p=rng.dirichlet(np.full(k, rng.choice([2, 30]))))
    centres = rng.normal(size=(k, d))
    gaps = np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1]
    centres *= rng.uniform(4, 10) * max(1, (d / 10) ** 0.25) / np.median(gaps)
    noise = rng.normal(size=(n, d)) if seed % 3 else 0.8 * rng.standard_t(5, size=(n, d))
    spreads = np.exp(0.25 * (rng.normal(size=(k, 1)) + rng.normal(size=(k, d))))
    return centres[y] + noise * spreads[y], y


def tree_scores(model, X, y):
    """Return the ARI of the first candidate, of the best candidate, and of the best cut."""
    model.fit(X)
    step = -(-len(X) // MOST_SCORED)
    leaves = np.arange(0, len(X), step)
    if hasattr(model, "subcluster_labels_"):
        leaves = model.cut(len(model.subcluster_labels_)).predict(X[::step])
    tree = model.linkage_matrix_
    listed = [candidate.n_clusters for candidate in model.candidates_]
    counts = sorted({*listed, *range(2, min(MOST_TRIED, len(tree)) + 1)})
    ari = {k: adjusted_rand_score(y[::step], cut(tree, k)[leaves]) for k in counts}
    return ari[listed[0]], max(ari[k] for k in listed), max(ari.values())


def finch_scores(X, y):
    """Return the ARI of "auto", and the ARI and the AMI of the default and of the best level."""
    model = FINCH().fit(X)
    step = -(-len(X) // MOST_SCORED)
    own = model.level_sizes_.index(model.n_clusters_)
    scores = [adjusted_rand_score(y[::step], model.cut("auto").labels_[::step])]
    for measure in (adjusted_rand_score, adjusted_mutual_info_score):
        by_level = [measure(y[::step], labels) for labels in model.partitions_[::step].T]
        scores += [by_level[own], max(by_level)]
    return scores


def summary_scores(X, y):
    models = Birch(n_clusters="auto", compute_labels=False), StreamingHAC("auto")
    return [score for model in models for score in tree_scores(model, X, y)[::2]]


def all_scores(X, y):
    ward = tree_scores(AgglomerativeClustering("auto"), X, y)
    return *ward, *summary_scores(X, y), *finch_scores(X, y)


def lines():
    def line(name, scores):
        return name, *("" if score is None else f"{score:.2f}" for score in scores)

    real = [all_scores(*labelled(name)) for name in LABELLED]
    yield from map(line, LABELLED, real)
    yield line("**Mean**", np.mean(real, axis=0))
    generated = [all_scores(*mixture(seed)) for seed in SEEDS]
    yield line(f"**Mean of {len(SEEDS)} mixtures**", np.mean(generated, axis=0))
    for name in LARGE:
        yield line(name, [None] * 3 + summary_scores(*labelled(name)) + [None] * 5)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* distinct rows")  # The finest cuts split copies.
    header = (
        *("Data", "Ward, auto", "best candidate", "best cut"),
        *("Birch, auto", "best cut", "StreamingHAC, auto", "best cut"),
        *("FINCH, auto", "default level", "best level", "default level, AMI", "best level, AMI"),
    )
    table("How good the choices are", header, lines())
