"""Print the papers' figures beside ours, as Markdown. GPUCLUST_DATA must hold the real sets."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.metrics import normalized_mutual_info_score, rand_score

from asv_bench.benchmarks.data import labelled
from gpuclust import FINCH, Birch, StreamingHAC, cut, linkage, metrics

STREAMING = [  # data, k, the window's least or None for batch, criterion, the paper's figures
    ("wine", 3, None, "density", "15254, 33726.2"),
    ("wine", 3, None, "intra", "15254, 33726.2"),
    ("wine", 3, None, "inter", "15499, 48590.86"),
    ("wine", 3, None, "linear_sum", "70681, 190292.3"),
    ("wine", 3, 10, "density", "15630, 32082.63"),
    ("wine", 3, 10, "intra", "15702, 33179.36"),
    ("wine", 3, 10, "inter", "16254, 33726.2"),
    ("wine", 3, 10, "linear_sum", "96681, 199876"),
    ("wdbc", 2, None, "density", "225339, 2.46e5"),
    ("wdbc", 2, None, "intra", "235097, 4.33e5"),
    ("wdbc", 2, None, "inter", "355912, 5.58e5"),
    ("wdbc", 2, 7, "density", "273338, 2.82e5"),
    ("wdbc", 2, 7, "ward", ""),
    ("iris_uci", 3, 10, "density", "0.53, 1.08"),
    ("abalone", 29, 90, "density", "0.015, 0.01685"),
    ("covtype", 7, 25, "density", "1.26e6, 2.41e6"),
    ("covtype", 7, 25, "ward", ""),
]
THESIS = {  # basic BIRCH at thresholds 0.2, 0.5 and 0.9, then the improved one, in percent
    ("ward", "euclidean"): (93.6, 92.8, 90.5, 97.7),
    ("ward", "seuclidean"): (92.8, 92.8, 93.1, 94.9),
    ("ward", "sqeuclidean"): (88.4, 88.4, 88.4, 93.7),
    ("centroid", "euclidean"): (54.8, 54.8, 54.8, 65.5),
    ("centroid", "seuclidean"): (92.8, 54.8, 54.8, 65.5),
    ("centroid", "sqeuclidean"): (91.5, 90.0, 90.5, 96.7),
    ("average", "euclidean"): (88.9, 54.8, 54.9, 96.3),
    ("average", "seuclidean"): (58.4, 58.5, 57.8, 97.0),
    ("average", "sqeuclidean"): (88.7, 54.8, 54.8, 96.9),
    ("single", "euclidean"): (54.8, 54.8, 54.8, 65.7),
    ("single", "seuclidean"): (54.8, 54.8, 54.8, 65.7),
    ("single", "sqeuclidean"): (54.8, 54.8, 54.8, 65.7),
}


def table(title, header, lines):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for cells in lines:
        print(f"| {' | '.join(map(str, cells))} |")


def streaming():
    for name, k, least, method, theirs in STREAMING:
        X = labelled(name)[0]
        features = (
            StreamingHAC(k, linkage=method, min_window=least or len(X)).fit(X).cluster_features_
        )
        ours = f"{metrics.mean_variance(features):.6g}, {metrics.mean_intra_distance(features):.6g}"
        yield name, k, f"{least} to {2 * least}" if least else "none", method, ours, theirs


def birch_labels(X, method, metric, **options):
    if metric != "sqeuclidean" or method not in ("ward", "centroid"):
        return Birch(n_clusters=2, linkage=method, metric=metric, **options).fit_predict(X)
    # These two need true distances, but the thesis hands them squares.
    model = Birch(n_clusters=None, **options).fit(X)
    held = model.subcluster_features_
    tree = linkage(pdist(held.mean, metric), method, sample_weight=held.count)
    return cut(tree, 2)[model.labels_]


def improved(X, y, method="ward", metric="euclidean", **options):
    options |= {"scale": "minmax", "threshold": "isodata"}
    runs = (birch_labels(X, method, metric, random_state=seed, **options) for seed in range(20))
    return f"{100 * np.median([metrics.matched_accuracy(y, labels) for labels in runs]):.1f}"


def grid():
    X, y = labelled("bcw_original")
    for pair, theirs in THESIS.items():
        basic = (rand_score(y, birch_labels(X, *pair, threshold=t)) for t in (0.2, 0.5, 0.9))
        ours = *(f"{100 * score:.1f}" for score in basic), improved(X, y, *pair)
        yield *pair, *(f"{a} ({b})" for a, b in zip(ours, theirs, strict=True))


def refining():
    for name, theirs in (("bcw_original", "97.7"), ("wdbc", "91.6 to 93.3")):
        yield name, *(improved(*labelled(name), refine=passes) for passes in (0, 1)), theirs


def finch():
    X, y = labelled("mnist_test")
    for representative, theirs in (("mean", "58.8, 70.0"), ("mean_of_means", "67.0, 70.5")):
        model = FINCH(10, representative=representative).fit(X)
        level = model.partitions_[:, np.abs(np.subtract(model.level_sizes_, 10)).argmin()]
        scores = (
            100 * normalized_mutual_info_score(y, labels) for labels in (level, model.labels_)
        )
        yield representative, model.level_sizes_, "{:.1f}, {:.1f}".format(*scores), theirs


if __name__ == "__main__":
    table("Streaming HAC", ("Data", "k", "Window", "Criterion", "Ours", "Paper"), streaming())
    basic = (f"Basic, T = {t}" for t in (0.2, 0.5, 0.9))
    table("BIRCH by linkage and metric", ("Linkage", "Metric", *basic, "Improved"), grid())
    table(
        "Improved BIRCH with Ward", ("Data", "Ours", "With one refining pass", "Thesis"), refining()
    )
    table("FINCH on MNIST", ("Representative", "Level sizes", "Our NMI", "Paper"), finch())
