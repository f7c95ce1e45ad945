"""``gpuclust cluster``."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import gpuclust
from gpuclust._api import inputs
from gpuclust._backends.memory import require
from gpuclust._cli import output, recipe, report, streaming, tables
from gpuclust._cli.arguments import METHODS, OPTIONS, flag
from gpuclust._cli.predict import opened_model, predicted
from gpuclust._cli.report import lines
from gpuclust._estimators.summarising import Summarising
from gpuclust._storage.files import write

__all__ = ["lines", "run"]


def run(args: Namespace) -> dict[str, Any]:
    """Cluster a table, and write what was asked for."""
    output.check_targets(args)
    given = {name: vars(args)[name] for name in ("n_clusters", *OPTIONS) if name in args}
    if args.resume and args.resume == args.save and not Path(args.resume).exists():
        args.resume = None  # So the same command starts a stream and carries it on.
    model, notes = _resumed(args, given) if args.resume else (_new_model(args, given), None)
    with tempfile.TemporaryDirectory(prefix="gpuclust-") as name:
        folder = Path(name)
        table = tables.opened(args, folder)
        if notes is None:
            data = recipe.learnt(table, args, folder)
            inputs.cluster_count(model.n_clusters or 1, data.numbers.n)
        else:
            data = recipe.applied(table, args, folder, model.n_features_in_, notes)
        start, (n, d) = time.perf_counter(), data.numbers.shape
        if isinstance(model, Summarising):
            facts = streaming.feed(model, data, args)
            labels = predicted(model, data.numbers)
        else:
            require(40 * n * d, None, "Unlike birch and streaming-hac, this method")
            facts, labels = {}, model.fit(data.numbers[:, :]).labels_
        facts |= {"method": type(model).__name__, "device": model.device_}
        facts |= {"seconds": time.perf_counter() - start}
        if args.save:
            write(model.set_params(verbose=False), args.save, data.notes)
        summary = report.summary_of(data, labels) | facts
        if args.plot:
            output.draw(args.plot, model, data.numbers, labels)
        if args.output:
            output.write_table(data, labels, args)
    return summary | {"wrote": [path for path in (args.output, args.plot, args.save) if path]}


def _new_model(args: Namespace, given: dict[str, Any]) -> Any:
    method = args.method or "agglomerative"
    model = getattr(gpuclust, METHODS[method])(device=args.device, verbose=report.WATCHED)
    for name in given.keys() - model.get_params().keys():
        raise ValueError(f"{flag(name)} does not apply to --method {method}.")
    if method != "finch" and not {"n_clusters", "distance_threshold"} & given.keys():
        raise ValueError("Give the number of clusters with -k, or let --method finch choose it.")
    if isinstance(model, Summarising):
        model.set_params(compute_labels=False)
    return model.set_params(**{"n_clusters": None} | given)


def _resumed(args: Namespace, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    model, notes = opened_model(args.resume, args)
    if not isinstance(model, Summarising):
        raise ValueError(f"Only birch and streaming-hac resume, and {args.resume} is neither.")
    if args.method and METHODS[args.method] != type(model).__name__:
        raise ValueError(
            f"{args.resume} holds a {type(model).__name__}, not --method {args.method}."
        )
    saved = model.get_params()
    for name, value in given.items():
        if (name != "n_clusters" and saved.get(name, value) != value) or name not in saved:
            raise ValueError(f"{flag(name)} cannot change: {args.resume} has {saved.get(name)!r}.")
    for name in ("scale", "impute", "columns", "drop"):
        before = notes.get("options", {}).get(name)
        if vars(args)[name] and vars(args)[name] != before:
            raise ValueError(f"--{name} cannot change: {args.resume} has {before or None!r}.")
    if given.get("n_clusters", model.n_clusters) != model.n_clusters:
        model = model.cut(given["n_clusters"])
    return model.set_params(compute_labels=False), notes
