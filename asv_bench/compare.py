"""Print our time, memory and quality beside the fastest peer's, as Markdown.

Each contender runs in a forked process of its own, after a warm-up on the first rows. It needs
Linux, whose figures for memory it reads. The sweep ends with a range for each method.
"""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import re
import statistics
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import gpuclust
from asv_bench.benchmarks.cases import GROUPS
from asv_bench.benchmarks.data import rows
from asv_bench.benchmarks.peers import recall
from asv_bench.benchmarks.timed import Case, Timed, ready

_PATIENCE = 600  # seconds
#: Where a machine sets these, they slow NumPy's OpenBLAS. faiss has an older one, which they help.
_BLAS_SETTINGS = {"OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_L2_SIZE": "512"}


class Outcome(NamedTuple):
    seconds: float
    memory: int  # the most that the job added to what was resident, or its largest subprocess's
    quality: float


def quality(X, result):
    """Score labels by variance explained, a tree by its mean height, and neighbours by recall."""
    X = X.astype(float, copy=False)
    if isinstance(result, tuple) and isinstance(result[0], np.ndarray):
        return recall(X, result[0].reshape(len(X), -1)[:, 0])
    if not isinstance(result, np.ndarray):
        return np.nan
    if result.ndim == 2:
        return result[:, 2].mean()
    about = gpuclust.describe(X, result)
    return 1 - about.size @ about.radius**2 / (len(X) * X.var(axis=0).sum())


def _status(pid, field):
    """Return a figure of Linux's for a process's memory, or 0 if the process has ended."""
    with contextlib.suppress(OSError, TypeError):
        return 1024 * int(
            re.search(field + r":\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
        )
    return 0


def _with_peak(run):
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before, peaks, done = _status("self", "VmRSS"), [0], threading.Event()

    def watch():
        while not done.wait(0.25):
            peaks.extend(_status(child.pid, "VmHWM") for child in psutil.Process().children())

    threading.Thread(target=watch, daemon=True).start()
    start, result = time.perf_counter(), run()
    seconds = time.perf_counter() - start
    done.set()
    return seconds, max(*peaks, _status("self", "VmHWM") - before), result


def _measure(job, X, environment, pipe):
    os.environ.update(environment)
    warnings.simplefilter("ignore")
    try:
        if not isinstance(job, Timed):
            job(X[:1500])
        run = ready(job, X)
        best, memory, result = _with_peak(run)
        spent, repeats = best, 0
        while (spent < 0.3 and repeats < 50) or (spent < 3.5 and repeats < 2):
            start = time.perf_counter()
            run()
            seconds = time.perf_counter() - start
            best, spent, repeats = min(best, seconds), spent + seconds, repeats + 1
        pipe.send(Outcome(best, memory, quality(X, result)))
    except ImportError:
        pipe.send(None)
    finally:
        for process in psutil.Process().children():
            if "resource_tracker" not in " ".join(process.cmdline()):
                process.kill()


def measured(job, X, environment=()):
    """Return how a job went, or None if it is not installed, fails or takes too long."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_measure, args=(job, X, environment, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(_PATIENCE) else None
    except EOFError:
        return None
    finally:
        process.join(5)
        process.kill()


def warm_up():
    """Load, once for all the forks, what is slow to load and starts no threads."""
    sys.modules["faiss"] = None  # finch would import it, before its BLAS setting can be tried.
    with contextlib.suppress(ImportError):
        importlib.import_module("finch")
    del sys.modules["faiss"]
    for X in (rows("mixture 4000x2"), rows("mixture 4000x64")):
        for method in ("single", "average", "centroid"):
            gpuclust.linkage(X, method)
        for name in ("AgglomerativeClustering", "FINCH", "StreamingHAC"):
            quality(X, getattr(gpuclust, name)().fit_predict(X))
        gpuclust.Birch(max_subclusters=200).fit(X)


def _duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


class Comparison(NamedTuple):
    case: Case
    ours: Outcome | None
    peer: str | None = None
    theirs: Outcome | None = None

    @property
    def ratio(self):
        return self.theirs.seconds / self.ours.seconds


def compared(case, X):
    """Time our way, and each peer's under the BLAS setting that suits it; keep the fastest peer."""
    ours = measured(case.ours, X)
    others = [
        (outcome, name)
        for name, job in case.peers.items()
        for environment in ({}, _BLAS_SETTINGS)[: 2 if name.startswith("faiss") else 1]
        if ours and (outcome := measured(job, X, environment))
    ]
    theirs, peer = min(others, default=(None, None))
    return Comparison(case, ours, peer, theirs)


def line(comparison, with_aim):
    case, ours, peer, theirs = comparison
    data = "" if case.data.endswith(" 2x2") else case.data  # Dask's jobs make their own rows.
    if ours is None:
        return f"| {case.job} | {data} | failed | | | | |"
    both, cells = [ours], [case.job, data, _duration(ours.seconds), "", ""]
    if peer:
        both.append(theirs)
        ratio = f"{comparison.ratio:.3g}" + f" (aim {case.aim:.3g})" * with_aim
        cells[3:] = f"{peer}, {_duration(theirs.seconds)}", ratio
    cells.append(" / ".join(f"{got.memory / 1e6:,.0f}" for got in both))
    cells.append(" / ".join(f"{got.quality:.4g}" for got in both if not np.isnan(got.quality)))
    return f"| {' | '.join(cells)} |"


def ranges(comparisons):
    """Yield a line for each job, with the range of its ratios and its worst cases."""
    yield "| Job | Peer | Inputs | Least | Median | Most | Worst cases |"
    yield "|---|---|--:|--:|--:|--:|---|"
    for job in dict.fromkeys(each.case.job for each in comparisons):
        own = [each for each in comparisons if each.case.job == job and each.peer]
        own.sort(key=lambda each: each.ratio)
        if own:
            ratios = [each.ratio for each in own]
            peers = ", ".join(sorted({each.peer.split()[0] for each in own}))
            worst = "; ".join(
                f"{each.case.data}: {each.ratio:.2g} ({_duration(each.ours.seconds)})"
                for each in own[:3]
            )
            spread = (
                f"{value:.3g}" for value in (ratios[0], statistics.median(ratios), ratios[-1])
            )
            yield f"| {' | '.join([job, peers, str(len(own)), *spread, worst])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default, all")
    parser.add_argument("--only", default="", help="a pattern for the cases' names")
    parser.add_argument("--aims", action="store_true", help="show the ratio that each case aims at")
    args = parser.parse_args()
    if _BLAS_SETTINGS.keys() & os.environ.keys():  # NumPy has read them already.
        environment = {
            name: text for name, text in os.environ.items() if name not in _BLAS_SETTINGS
        }
        os.execve(sys.executable, sys.orig_argv, environment)
    warm_up()
    for group in args.groups or GROUPS:
        print(f"\n### {group.capitalize()}\n")
        print("| Job | Data | Ours | Fastest peer | Ratio | Added MB | Quality |")
        print("|---|---|--:|--:|--:|--:|--:|", flush=True)
        comparisons = []
        for name, case in GROUPS[group].items():
            if re.search(args.only, name):
                try:
                    comparisons.append(compared(case, rows(case.data)))
                    print(line(comparisons[-1], args.aims), flush=True)
                except NotImplementedError as reason:
                    print(f"| {case.job} | {case.data} | {reason} | | | | |")
        if group == "sweep":
            print("", *ranges(comparisons), sep="\n")


if __name__ == "__main__":
    main()
