"""How a table's columns become a model's input. It is saved with the model."""

import warnings
from argparse import Namespace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._algorithms.summaries.scaling import Moments
from gpuclust._cli import columns
from gpuclust._cli.numbers import Numbers, read_numbers
from gpuclust._cli.report import WATCHED
from gpuclust._cli.tables import Table
from gpuclust._estimators.preparation import Preparation

_FILL_FROM = 1 << 23  # values
_SWAMPS = 10  # times the other columns' typical spread


class Prepared(NamedTuple):
    """A table's features."""

    table: Table
    numbers: Numbers
    left_out: dict[int, str]
    notes: dict[str, Any]  # to save: the columns, and their preparation


def learnt(table: Table, args: Namespace, folder: Path) -> Prepared:
    """Choose and prepare the columns as the arguments say."""
    chosen, left = columns.candidates(table, args)
    numbers = _read(table, chosen, args, folder)
    if not args.columns:
        numbers = columns.screened(numbers, table, left)
    names, preparation = [table.names[column] for column in numbers.columns], Preparation()
    if args.impute:
        sample = numbers.sample(_FILL_FROM)
        if (empty := np.isnan(sample).all(axis=0)).any():
            raise ValueError(f"Column {names[empty.argmax()]!r} is empty, or nearly: use --drop.")
        average = np.nanmedian if args.impute == "median" else np.nanmean
        preparation.fill = average(sample, axis=0).tolist()
    else:
        _refuse_gaps(numbers, table, "Fill gaps with --impute median, or use --drop.")
    if args.scale in ("standard", "minmax"):
        moments = reduce(Moments.joined, map(Moments.of, numbers.prepared(preparation).blocks()))
        preparation.offset, preparation.spread = (a.tolist() for a in moments.scaling(args.scale))
    elif args.scale is None and vars(args).get("metric") not in ("seuclidean", "mahalanobis"):
        _warn_if_swamped(numbers.prepared(preparation), names)
    layout = {"names": names, "places": numbers.columns, "width": len(table.names)}
    layout |= {"header": table.has_header, "missing": args.missing}
    notes = {"columns": layout, "preparation": preparation.get_params()}
    notes["options"] = {name: vars(args)[name] for name in ("scale", "impute", "columns", "drop")}
    return Prepared(table, numbers.prepared(preparation), left, notes)


def applied(table: Table, args: Namespace, folder: Path, d: int, notes: dict[str, Any]) -> Prepared:
    """Choose and prepare the columns as they were for a saved model of ``d`` features."""
    saved = notes.get("columns", {})
    names = saved["names"] if saved.get("header") else None
    aside = {*columns.named(table, args.id, "--id"), columns.label_column(table, args)}
    others = [column for column in range(len(table.names)) if column not in aside]
    if names is not None and table.has_header:
        places = [columns.found(table, name) for name in names]
        if None in places:
            raise ValueError(f"The model needs the column {names[places.index(None)]!r}.")
        chosen = [place for place in places if place is not None]
    elif len(table.names) == saved.get("width"):
        chosen = saved["places"]
    elif len(others) == d:
        chosen = [others[place] for place in np.argsort(np.argsort(saved.get("places", others)))]
    else:
        raise ValueError(
            f"The table has {len(table.names)} columns, which cannot be matched by name to the "
            f"model's {d}. Give just those, or the columns of the table that it was fitted on."
        )
    args.missing = [*args.missing, *saved.get("missing", [])]
    numbers = _read(table, chosen, args, folder)
    preparation = Preparation(**notes.get("preparation", {}))
    if preparation.fill is None:
        _refuse_gaps(numbers, table, "The model was fitted without --impute, so it fills no gaps.")
    left = dict.fromkeys(sorted(set(range(len(table.names))) - set(chosen)), "not in the model")
    return Prepared(table, numbers.prepared(preparation), left, notes)


def _read(table: Table, chosen: list[int], args: Namespace, folder: Path) -> Numbers:
    if args.output and args.output_column in table.names:
        raise ValueError(
            f"The table already has a column {args.output_column!r}. Name the new one with "
            "--output-column, and keep the old one out of the features with --drop."
        )
    with progress.shown(WATCHED, "reading", None, "rows"):
        return read_numbers(table, chosen, columns.label_column(table, args), args, folder)


def _refuse_gaps(numbers: Numbers, table: Table, remedy: str) -> None:
    if gappy := [column for column in numbers.columns if column in numbers.first_gap]:
        more = f", and so do {len(gappy) - 1} more" if len(gappy) > 1 else ""
        raise ValueError(
            f"Column {table.names[gappy[0]]!r} has missing values, first in row "
            f"{numbers.first_gap[gappy[0]] + 1:,}{more}. {remedy}"
        )


def _warn_if_swamped(numbers: Numbers, names: list[str]) -> None:
    spread = numbers.sample(1 << 20).std(axis=0)
    others = np.sort(spread[spread > 0])[:-1]
    if len(others) and (ratio := spread.max() / np.median(others)) >= _SWAMPS:
        warnings.warn(
            f"Column {names[spread.argmax()]!r} varies {ratio:,.0f} times as much as a typical "
            "one, so it swamps the rest. Pass --scale standard, or --scale none to keep it so.",
            stacklevel=1,
        )
