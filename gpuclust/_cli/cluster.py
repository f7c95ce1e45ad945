"""``gpuclust cluster``."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import gpuclust
from gpuclust._backends.memory import require
from gpuclust._cli import choice, output, streaming
from gpuclust._cli.arguments import METHODS, OPTIONS, flag
from gpuclust._cli.formats import open_table
from gpuclust._cli.models import fitted_labels, open_model, save_model
from gpuclust._cli.recipe import FEATURE_OPTIONS, apply_recipe, fit_recipe
from gpuclust._cli.report import SHOW_PROGRESS, lines
from gpuclust._cli.scratch import Scratch
from gpuclust._cli.summary import summarize
from gpuclust._estimators.summarising import Summarising
from gpuclust._validation import cuts, inputs

__all__ = ["lines", "run"]

_MAX_NAMED_LEAVES = 64  # in the picture


def run(args: Namespace) -> dict[str, Any]:
    """Cluster a table, and write what was asked for."""
    output.check_targets(args)
    parameters = {name: vars(args)[name] for name in OPTIONS if name in args}
    if (count := choice.count_to_fit(args)) is not None:
        parameters["n_clusters"] = count
    if args.tree and args.method == "finch":
        raise ValueError("--tree needs a tree of merges, and finch makes levels instead.")
    if args.append and not args.resume:
        raise ValueError("--append adds rows to a saved model: name it with --resume.")
    if args.resume and args.resume == args.save and not Path(args.resume).exists():
        args.resume = None  # So the same command starts a stream and carries it on.
    if args.resume:
        model, notes = _resumed_model(args, parameters)
    else:
        model = _new_model(args, parameters)
    with Scratch() as scratch:
        table = open_table(args, scratch)
        if args.resume:
            data = apply_recipe(table, args, scratch, model.n_features_in_, notes)
        else:
            data = fit_recipe(table, args, scratch)
            n_clusters = getattr(model, "n_clusters", count)
            inputs.cluster_count(cuts.fewest_clusters(n_clusters), data.matrix.n)
        start = time.perf_counter()
        facts: dict[str, Any] = {"method": type(model).__name__}
        if isinstance(model, Summarising):
            facts |= streaming.feed(model, data, args)
        else:
            n, d = data.matrix.shape
            require(40 * n * d, None, "Unlike birch and streaming-hac, this method")
            model.fit(data.matrix[:, :])
        model = choice.chosen_cut(model, args)
        labels = fitted_labels(model, data.matrix)
        facts |= {"device": model.device_, "seconds": time.perf_counter() - start}
        if args.save:
            save_model(model, args.save, data.notes)
        summary = summarize(data, labels, model, are_new_rows=args.append) | facts
        summary |= choice.choice_facts(model)
        if args.plot:
            has_few_rows = hasattr(model, "children_") and data.matrix.n <= _MAX_NAMED_LEAVES
            leaves = output.leaf_names(model, data) if has_few_rows else None
            output.draw(args.plot, model, data.matrix, labels, leaves)
        if args.tree:
            output.write_tree(args.tree, model, data)
        if args.output:
            other_cuts = choice.other_cuts(model, data.matrix, args)
            output.write_table(data, {args.output_column: labels} | other_cuts, args)
    targets = (args.output, args.plot, args.tree, args.save)
    return summary | {"wrote": [path for path in targets if path]}


def _new_model(args: Namespace, parameters: dict[str, Any]) -> Any:
    method = args.method or "agglomerative"
    model = getattr(gpuclust, METHODS[method])(device=args.device, verbose=SHOW_PROGRESS)
    if method == "hdbscan":  # It selects its own clusters, and -k cuts its tree afterwards.
        parameters = {name: value for name, value in parameters.items() if name != "n_clusters"}
    for name in parameters:
        if name not in model.get_params():
            raise ValueError(f"{flag(name)} does not apply to --method {method}.")
    if isinstance(model, Summarising):
        model.set_params(compute_labels=False)
    if method != "hdbscan":
        model.set_params(n_clusters=None if "distance_threshold" in parameters else "auto")
    return model.set_params(**parameters)


def _resumed_model(args: Namespace, parameters: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the saved model and its notes, if the options agree with it in all but -k."""
    model, notes = open_model(args.resume, args.device)
    if not isinstance(model, Summarising):
        raise ValueError(f"Only birch and streaming-hac resume, and {args.resume} is neither.")
    if args.method and METHODS[args.method] != type(model).__name__:
        raise ValueError(
            f"{args.resume} holds a {type(model).__name__}, not --method {args.method}."
        )
    saved = model.get_params()
    for name, value in parameters.items():
        if name != "n_clusters" and (name not in saved or saved[name] != value):
            raise ValueError(f"{flag(name)} cannot change: {args.resume} has {saved.get(name)!r}.")
    for name in FEATURE_OPTIONS:
        before = notes.get("options", {}).get(name)
        if vars(args)[name] and vars(args)[name] != before:
            raise ValueError(f"--{name} cannot change: {args.resume} has {before or None!r}.")
    if parameters.get("n_clusters", model.n_clusters) != model.n_clusters:
        model = model.cut(parameters["n_clusters"])
    return model.set_params(compute_labels=False), notes
