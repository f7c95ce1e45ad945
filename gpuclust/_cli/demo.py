"""``gpuclust demo``."""

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from sklearn.datasets import load_digits

from gpuclust import FINCH, AgglomerativeClustering, Birch, StreamingHAC
from gpuclust._cli.output import check_targets, draw
from gpuclust._cli.report import agreement_text
from gpuclust._cli.summary import agreement


def run(args: Namespace) -> dict[str, Any]:
    """Cluster the digits by each method."""
    check_targets(args)
    X, y = load_digits(return_X_y=True)
    results = []
    for kind in (AgglomerativeClustering, FINCH, Birch, StreamingHAC):
        model = kind(n_clusters=10, device=args.device).fit(X)  # This compiles, or loads, kernels.
        start = time.perf_counter()
        labels = model.fit(X).labels_
        timing = {"device": model.device_, "seconds": time.perf_counter() - start}
        results.append({"method": kind.__name__} | timing | agreement(y, labels))
        if args.plot and kind is AgglomerativeClustering:
            draw(args.plot, model, X, labels)
    return {"rows": len(X), "columns": X.shape[1], "results": results, "plot": args.plot}


def lines(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the summary as text."""
    yield f"{summary['rows']:,} handwritten digits of {summary['columns']} pixels, in 10 clusters"
    yield f"{'method':<25}{'device':<8}{'time':>9}  agreement with the true digits"
    for result in summary["results"]:
        timing = f"{result['device']:<8}{1000 * result['seconds']:>6.1f} ms"
        yield f"{result['method']:<25}{timing}  {agreement_text(result)}"
    if summary["plot"]:
        yield f"Drew {summary['plot']}"
