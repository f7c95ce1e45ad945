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
from gpuclust._typing import HostArray
from gpuclust._uncompiled import jobs


def run(args: Namespace) -> dict[str, Any]:
    """Cluster the digits by each method."""
    check_targets(args)
    X, y = load_digits(return_X_y=True)
    results = []
    for kind in (AgglomerativeClustering, FINCH, Birch, StreamingHAC):
        model = kind(n_clusters=10, device=args.device)
        seconds_left = jobs.seconds_left
        seconds = _seconds_to_fit(model, X)
        is_compiled = jobs.seconds_left == seconds_left
        if is_compiled:  # The first fit loaded the kernels.
            seconds = _seconds_to_fit(model, X)
        labels = model.labels_
        timing = {"device": model.device_, "seconds": seconds, "compiled": is_compiled}
        results.append({"method": kind.__name__} | timing | agreement(y, labels))
        if args.plot and kind is AgglomerativeClustering:
            draw(args.plot, model, X, labels)
    return {"rows": len(X), "columns": X.shape[1], "results": results, "plot": args.plot}


def _seconds_to_fit(model: Any, X: HostArray) -> float:
    start = time.perf_counter()
    model.fit(X)
    return time.perf_counter() - start


def lines(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the summary as text."""
    yield f"{summary['rows']:,} handwritten digits of {summary['columns']} pixels, in 10 clusters"
    yield f"{'method':<25}{'device':<8}{'time':>9}  agreement with the true digits"
    for result in summary["results"]:
        timing = f"{result['device']:<8}{1000 * result['seconds']:>6.1f} ms"
        yield f"{result['method']:<25}{timing}  {agreement_text(result)}"
    if not all(result["compiled"] for result in summary["results"]):
        yield "These times are without compiled code. For the full speed, run: gpuclust compile"
    if summary["plot"]:
        yield f"Drew {summary['plot']}"
