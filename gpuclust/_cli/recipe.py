"""How a table's columns become a model's features. It is saved with the model, as notes."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from gpuclust import _progress as progress
from gpuclust._cli import checks, columns
from gpuclust._cli.cells import CategoryEncoder
from gpuclust._cli.features import FeatureMatrix, read_features
from gpuclust._cli.places import units_per_radian
from gpuclust._cli.report import SHOW_PROGRESS
from gpuclust._cli.scratch import Scratch
from gpuclust._cli.table import Table
from gpuclust._core.metrics import Metric
from gpuclust._estimators.preparation import Preparation, find_column, warn_of_unseen
from gpuclust._typing import HostArray

#: The options that shape the features, which cannot change when a stream is resumed.
FEATURE_OPTIONS = ("scale", "impute", "columns", "drop", "categorical")

_IMPUTER_SAMPLE = 1 << 23  # values


class Dataset(NamedTuple):
    """A table, with the features that are made from it."""

    table: Table
    matrix: FeatureMatrix
    left_out: dict[int, str]  # the columns that are not used, with the reason
    id_columns: list[int]  # those that name the rows
    notes: dict[str, Any]  # JSON, to save with the model


def fit_recipe(table: Table, args: Namespace, scratch: Scratch) -> Dataset:
    """Choose and prepare the columns as the options say."""
    metric = vars(args).get("metric")
    precomputed = metric == "precomputed"
    if precomputed and (args.impute or args.categorical or args.scale not in (None, "none")):
        raise ValueError(
            "--scale, --impute and --categorical do not apply to precomputed distances."
        )
    selection = columns.select(table, args, are_names_data=precomputed or args.transpose)
    encoders = {column: CategoryEncoder() for column in selection.categorical}
    matrix = _read(table, selection.used, encoders, args, scratch)
    holds_distances = precomputed or checks.warn_if_distances(matrix)
    if not args.columns:
        may_hold_ids = not (holds_distances or args.transpose)
        matrix = columns.screen(matrix, table, selection, may_hold_ids)
    if precomputed and matrix.columns[0] == 0 and len(matrix.columns) == matrix.n + 1:
        # A square matrix has no room for the first column, so its numbers name the rows.
        selection.left_out[0] = "row names"
        matrix = replace(matrix, columns=matrix.columns[1:])
        table = table._replace(has_row_names=True)

    names = [table.names[column] for column in matrix.columns]
    is_numeric = np.array([column not in encoders for column in matrix.columns])
    preparation = Preparation(
        columns=names if table.has_header else None, missing=args.missing or None
    )
    if not holds_distances:
        checks.warn_if_sentinel(matrix, names, is_numeric)
    takes_truth_values = metric is not None and Metric.named(metric).takes_truth_values
    if takes_truth_values and args.impute == "mean":
        raise ValueError(
            f"--metric {metric} tells only 0 from other values, so a mean would fill every gap "
            "with true. Use --impute median."
        )
    if args.impute:
        preparation.fill = _fit_imputer(matrix, args.impute, names).tolist()
    else:
        _refuse_missing(matrix, table, "Fill them with --impute median, or use --drop.")
    filled = matrix.with_preparation(Preparation(preparation.fill))
    is_centred = args.scale == "standard" and is_numeric.any()
    if is_centred and takes_truth_values:
        raise ValueError(
            f"--metric {metric} tells only 0 from other values, and --scale standard would leave "
            "no 0. Leave out --scale."
        )
    if metric == "haversine":
        if encoders or args.scale not in (None, "none"):
            raise ValueError("--scale and categories do not apply to --metric haversine.")
        preparation.offset = [0.0, 0.0]
        preparation.spread = [units_per_radian(filled, names)] * 2
    elif args.scale in ("standard", "minmax"):
        offset, spread = _fit_scaler(filled, args.scale)
        # The codes of categories must stay as they are, and so must a constant column's units.
        preparation.offset = np.where(is_numeric, offset, 0.0).tolist()
        preparation.spread = np.where(is_numeric & (spread > 0), spread, 1.0).tolist()
    elif args.scale is None and not holds_distances and metric not in ("seuclidean", "mahalanobis"):
        checks.warn_if_dominated(filled, names, is_numeric)
    if encoders:
        preparation.categories = [
            encoders[column].categories if column in encoders else None for column in matrix.columns
        ]

    notes = {
        "columns": {
            "names": names,
            "places": matrix.columns,
            "width": len(table.names),
            "header": table.has_header,
            "missing": args.missing,
        },
        "preparation": preparation.get_params(),
        "options": {name: vars(args)[name] for name in FEATURE_OPTIONS},
    }
    ids = columns.id_columns(table, args, matrix.columns)
    return Dataset(table, matrix.with_preparation(preparation), selection.left_out, ids, notes)


def apply_recipe(
    table: Table, args: Namespace, scratch: Scratch, n_features: int, notes: dict[str, Any]
) -> Dataset:
    """Choose and prepare the columns as they were for a saved model."""
    preparation = Preparation(**notes.get("preparation", {}))
    saved = notes.get("columns", {})
    names = saved["names"] if saved.get("header") else preparation.columns
    if names is not None and table.has_header:
        used = _match_by_name(table, names)
    else:
        used = _match_by_position(table, args, saved, preparation.n_columns or n_features)
    encoders = {
        column: CategoryEncoder(categories)
        for column, categories in zip(used, preparation.categories or [], strict=False)
        if categories is not None
    }
    args.missing = [*args.missing, *saved.get("missing", preparation.missing or [])]
    matrix = _read(table, used, encoders, args, scratch)
    if preparation.fill is None:
        _refuse_missing(matrix, table, "The model was fitted without --impute, so it fills none.")
    for column, encoder in encoders.items():
        warn_of_unseen(table.names[column], encoder.unseen)
    left_out = dict.fromkeys(set(range(len(table.names))) - set(used), "not in the model")
    ids = columns.id_columns(table, args, used)
    return Dataset(table, matrix.with_preparation(preparation), left_out, ids, notes)


def _match_by_name(table: Table, names: list[str]) -> list[int]:
    used = []
    for name in names:
        column = find_column(table.names, name)
        if column is None:
            raise ValueError(f"The model needs the column {name!r}.")
        used.append(column)
    return used


def _match_by_position(
    table: Table, args: Namespace, saved: dict[str, Any], n_columns: int
) -> list[int]:
    """Match a table that has all the columns of the fitted one, or only those that were used."""
    if len(table.names) == saved.get("width"):
        return saved["places"]
    set_aside = {*columns.resolve(table, args.id, "--id"), columns.label_column(table, args)}
    others = [column for column in range(len(table.names)) if column not in set_aside]
    if len(others) != n_columns:
        raise ValueError(
            f"The table has {len(table.names)} columns, which cannot be matched by name to the "
            f"model's {n_columns}. Give just those, or the columns of the table it was fitted on."
        )
    # They stand in the fitted table's order, and --columns may have given the model another.
    places = saved.get("places", others)
    column_for = dict(zip(sorted(places), others, strict=True))
    return [column_for[place] for place in places]


def _read(
    table: Table,
    used: list[int],
    encoders: dict[int, CategoryEncoder],
    args: Namespace,
    scratch: Scratch,
) -> FeatureMatrix:
    if args.output and args.output_column in table.names:
        raise ValueError(
            f"The table already has a column {args.output_column!r}. Name the new one with "
            "--output-column, and keep the old one out of the features with --drop."
        )
    label = columns.label_column(table, args)
    with progress.shown(SHOW_PROGRESS, "reading", None, "rows"):
        return read_features(table, used, encoders, label, args, scratch.new_file())


def _fit_imputer(matrix: FeatureMatrix, strategy: str, names: list[str]) -> HostArray:
    """Return what fills each column's missing values."""
    sample = matrix.sample(_IMPUTER_SAMPLE)
    is_empty = np.isnan(sample).all(axis=0)
    if is_empty.any():
        raise ValueError(f"Column {names[is_empty.argmax()]!r} is empty, or nearly: use --drop.")
    return SimpleImputer(strategy=strategy, copy=False).fit(sample).statistics_


def _fit_scaler(matrix: FeatureMatrix, kind: str) -> tuple[HostArray, HostArray]:
    """Return each column's offset and spread. A constant column's spread is exactly 0."""
    if kind == "minmax":
        scaler = MinMaxScaler()
        for block in matrix.blocks():
            scaler.partial_fit(block)
        return scaler.data_min_, scaler.data_range_
    # Measured from the first row, a constant column is all zeros, and a large offset costs nothing.
    origin = matrix[:1, :][0]
    scaler = StandardScaler()
    for block in matrix.blocks():
        scaler.partial_fit(block - origin)
    return origin + scaler.mean_, np.sqrt(scaler.var_)


def _refuse_missing(matrix: FeatureMatrix, table: Table, remedy: str) -> None:
    incomplete = [column for column in matrix.columns if column in matrix.first_missing]
    if incomplete:
        more = f", and so do {len(incomplete) - 1} more" if len(incomplete) > 1 else ""
        raise ValueError(
            f"Column {table.names[incomplete[0]]!r} has missing values, first in row "
            f"{matrix.first_missing[incomplete[0]] + 1:,}{more}. {remedy}"
        )
