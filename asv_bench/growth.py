"""Plot time against the number of rows: ``python -m asv_bench.growth OUT.png``."""

import sys

from matplotlib.figure import Figure

from asv_bench.benchmarks import jobs, peers
from asv_bench.benchmarks.data import generated, scaled
from asv_bench.compare import measured, warm_up

CURVES = {
    "gpuclust Ward": (jobs.linkage("ward"), "C0o-", 10**6),
    "fastcluster Ward": (peers.linkages("ward")["fastcluster vector"], "C0s--", 10**5),
    "gpuclust FINCH": (jobs.first_level, "C1o-", 10**6),
    "finch-clust (while exact)": (peers.finch_clust, "C1s--", 20_000),
    "gpuclust Birch": (jobs.fit(jobs.model, "Birch", n_clusters=50), "C2o-", 10**6),
    "betula-cluster": (peers.betula(50), "C2s--", 10**6),
}


def main():
    warm_up()
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for ax, d in zip(figure.subplots(1, 2, sharey=True), (2, 32), strict=True):
        for name, (job, style, most) in CURVES.items():
            points = []
            for n in (200, 1000, 4000, 16_000, 64_000, 250_000, 10**6):
                if n <= most and (not points or points[-1][1] < 2):
                    outcome = measured(job, generated("mixture", n, d))
                    points += [(scaled(n), outcome.seconds)] if outcome else []
            ax.loglog(*zip(*points, strict=True), style, label=name, markersize=4)
        ax.set(title=f"A mixture in {d} columns", xlabel="Rows", ylabel="Seconds")
        ax.grid(alpha=0.3)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(sys.argv[1], dpi=90)


if __name__ == "__main__":
    main()
