"""The command's ways to cut a hierarchy: by -k, by a height or a level, or by its own choice."""

from argparse import Namespace
from typing import Any

from gpuclust._cli.features import FeatureMatrix
from gpuclust._cli.models import fitted_labels
from gpuclust._typing import HostArray


def count_to_fit(args: Namespace) -> int | str | None:
    """Return the ``n_clusters`` to fit with, if the options give one: the most of several."""
    given = [name for name in ("n_clusters", "distance_threshold") if name in args]
    given += [name for name in ("height", "level") if vars(args)[name] is not None]
    if len(given) > 1:
        raise ValueError("Give only one of -k, --distance-threshold, --height and --level.")
    is_cut_later = given in (["height"], ["level"]) or len(_counts(args)) > 1
    if is_cut_later and vars(args).get("refine"):
        raise ValueError("--refine needs one number of clusters, or -k auto.")
    if args.level is not None and args.method != "finch":
        raise ValueError("--level applies only to --method finch.")
    if args.height is not None and args.method == "finch":
        raise ValueError("--height needs a tree of merges. For finch, use --level.")
    if given in (["height"], ["level"]):
        return "auto"
    return max(_counts(args), default=None)


def chosen_cut(model: Any, args: Namespace) -> Any:
    """Return a fitted model, cut as the options say."""
    if args.height is not None:
        return model.cut(height=args.height)
    if args.level is not None:
        if not 1 <= args.level <= len(model.level_sizes_):
            raise ValueError(
                f"--level {args.level}: levels count from 1, and their sizes are "
                f"{model.level_sizes_}."
            )
        return model.cut(level=args.level - 1)
    counts = _counts(args)
    if len(counts) > 1 or (args.method == "hdbscan" and counts not in ([], ["auto"])):
        return model.cut(counts[0])
    return model


def other_cuts(model: Any, matrix: FeatureMatrix, args: Namespace) -> dict[str, HostArray]:
    """Return a column of labels for each number after the first in -k."""
    return {
        f"{args.output_column}_{k}": fitted_labels(model.cut(k), matrix) for k in _counts(args)[1:]
    }


def choice_facts(model: Any) -> dict[str, Any]:
    """Return, for the summary, the other cuts that a user might ask for."""
    facts: dict[str, Any] = {}
    if getattr(model, "n_clusters", None) == "auto":
        facts["candidates"] = [candidate._asdict() for candidate in model.candidates_]
    if hasattr(model, "level_sizes_"):
        facts["level_sizes"] = model.level_sizes_
    return facts


def _counts(args: Namespace) -> list[Any]:
    counts: list[Any] = vars(args).get("n_clusters", [])
    return counts
