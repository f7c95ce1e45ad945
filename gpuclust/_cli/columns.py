"""Choose the columns to cluster on, and say why each other one is left out."""

import re
from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpuclust._cli.cells import as_text, has_text_type, is_missing, is_numeric_column
from gpuclust._cli.features import FeatureMatrix
from gpuclust._cli.table import Table, listed
from gpuclust._estimators.preparation import find_column
from gpuclust._typing import HostArray

#: The reason for leaving out a column that could be encoded as categories.
TEXT = "text"

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key)|id[\W_].*|index|row|unnamed: 0|__index_level_\d+__)|.*[a-z]I[Dd]"
)
_NUMBER_TYPES = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
)
_ENOUGH_ROWS = 10  # to judge a column by its values


class Selection(NamedTuple):
    """Columns of a table, by their places from 0."""

    used: list[int]
    categorical: list[int]  # some of those that are used
    left_out: dict[int, str]  # with the reason


def resolve(table: Table, texts: list[str], option: str) -> list[int]:
    """Return the columns that an option gives as names, positions from 1, and ranges of those."""
    columns: list[int] = []
    for text in texts:
        is_one_name = find_column(table.names, text) is not None
        for part in [text] if is_one_name else text.split(","):
            columns += _resolve_one(table, part, option)
    return list(dict.fromkeys(columns))


def _resolve_one(table: Table, text: str, option: str) -> list[int]:
    by_name = find_column(table.names, text)
    by_position = []
    if span := re.fullmatch(r"(\d+)(?:-(\d+))?", text.strip()):
        first = int(span[1])
        last = int(span[2] or first)
        if first >= 1 and last <= len(table.names):
            by_position = list(range(first - 1, last))
    if by_name is None and not by_position:
        raise ValueError(
            f"{option}: there is no column {text!r}. The {len(table.names)} are "
            f"{listed(table.names)}."
        )
    if by_name is not None and by_position not in ([], [by_name]):
        raise ValueError(
            f"{option} {text} is both a position and the name of column {by_name + 1}. "
            f"Write 0{by_position[0] + 1} for the position, or 0{by_name + 1} for the name."
        )
    return by_position if by_name is None else [by_name]


def label_column(table: Table, args: Namespace) -> int | None:
    """Return the column of true classes."""
    columns = resolve(table, [args.label] if args.label else [], "--label")
    if len(columns) > 1:
        raise ValueError("--label takes one column.")
    return columns[0] if columns else None


def id_columns(table: Table, args: Namespace, used: list[int]) -> list[int]:
    """Return the columns that name the rows: those of ``--id``, or else an evident one."""
    if args.id:
        return resolve(table, args.id, "--id")
    not_ids = {*used, label_column(table, args)}
    unused = [column for column in range(len(table.names)) if column not in not_ids]
    if 0 in unused and table.has_row_names:
        return [0]
    for column in unused:
        if is_named_like_id(table.names[column]):
            return [column]
    if 0 in unused:
        cells = next(table.batches())[0]
        if has_text_type(cells) and len(cells.unique()) == len(cells):
            return [0]
    return []


def is_named_like_id(name: str) -> bool:
    """Say whether a column's name is one for identifiers, such as id or CustomerID."""
    return _ID_NAME.fullmatch(name) is not None


def select(table: Table, args: Namespace, are_names_data: bool) -> Selection:
    """Choose columns by the options, and by their names, types and first cells.

    If the names are data, as in a distance matrix or a transposed table, only the first column
    is judged by its name.
    """
    left_out = dict.fromkeys(resolve(table, args.drop, "--drop"), "dropped")
    left_out |= dict.fromkeys(resolve(table, args.id, "--id"), "identifier")
    if (label := label_column(table, args)) is not None:
        left_out[label] = "label"
    chosen = resolve(table, args.columns, "--columns")
    categorical = resolve(table, args.categorical, "--categorical")
    order = dict.fromkeys([*(chosen or range(len(table.names))), *categorical])
    for column, cells in enumerate(next(table.batches(), [])):
        if column in left_out or column in categorical:
            continue
        if column not in order:
            left_out[column] = "not chosen"
        elif chosen:
            if is_text(table, column, cells, args.missing):
                _refuse_if_mostly_distinct(table.names[column], cells)
                categorical.append(column)
        elif column == 0 and table.has_row_names:
            left_out[column] = "row names"
        elif is_named_like_id(table.names[column]) and (column == 0 or not are_names_data):
            left_out[column] = "named like an identifier"
        elif is_text(table, column, cells, args.missing):
            left_out[column] = TEXT
        elif not has_text_type(cells) and not any(test(cells.type) for test in _NUMBER_TYPES):
            left_out[column] = f"of type {cells.type}"
    used = [column for column in order if column not in left_out]
    _require_some(used, table, left_out)
    return Selection(used, [column for column in categorical if column not in left_out], left_out)


def is_text(table: Table, column: int, cells: Any, marks: list[str]) -> bool:
    """Say whether a column holds text rather than numbers, from its first cells."""
    if column in table.nominal:
        return True
    if not has_text_type(cells):
        return False
    first_cells = as_text(cells[: max(50, 10**5 // len(table.names))]).to_pylist()
    filled = [cell for cell in first_cells if not is_missing(cell, marks)]
    return bool(filled) and not is_numeric_column(filled)


def _refuse_if_mostly_distinct(name: str, cells: Any) -> None:
    """Stop at text that is more likely names, dates or numbers with units than categories."""
    if len(cells) >= 2 * _ENOUGH_ROWS and len(cells.unique()) > len(cells) / 2:
        raise ValueError(
            f"Column {name!r} holds text that hardly repeats, such as "
            f"{str(cells[0].as_py())[:40]!r}. Leave it out of --columns, or name it in "
            "--categorical if each value is a category."
        )


def screen(
    matrix: FeatureMatrix, table: Table, selection: Selection, may_hold_ids: bool
) -> FeatureMatrix:
    """Leave out empty columns, and look for identifiers if the numbers may hold any.

    What is left out is added to the selection's reasons.
    """
    sample = matrix[: max(1000, 10**6 // len(matrix.columns)), :]
    is_empty: Any = np.isnan(sample).all(axis=0)
    if is_empty.any():
        for block in matrix.blocks():
            is_empty &= np.isnan(block).all(axis=0)
    for place in np.flatnonzero(is_empty):
        selection.left_out[matrix.columns[place]] = "empty"
    if may_hold_ids and len(sample) >= _ENOUGH_ROWS and len(matrix.columns) > 1:
        whole = {
            column: values
            for column, values in zip(matrix.columns, sample.T, strict=True)
            if column not in selection.categorical and (values % 1 == 0).all()
        }
        _screen_identifiers(whole, table, selection.left_out)
    used = [column for column in matrix.columns if column not in selection.left_out]
    _require_some(used, table, selection.left_out)
    return replace(matrix, columns=used)


def _screen_identifiers(
    whole: dict[int, HostArray], table: Table, left_out: dict[int, str]
) -> None:
    """Among columns of whole numbers, leave out row numbers, and stop at a likely identifier."""
    suspects = {}
    for column, values in whole.items():
        steps = np.diff(np.sort(values))
        if (steps == 1).all():
            left_out[column] = "numbers the rows"
        elif np.mean(steps > 0) > 0.9 and (len(values) >= 3 * _ENOUGH_ROWS or _rises(values)):
            suspects[column] = values
    # Several such columns are measurements, such as coordinates, unless one runs in order.
    for column, values in suspects.items():
        same_length = values.min() >= 10_000 and len({len(f"{v:.0f}") for v in values}) == 1
        if _rises(values) or (len(suspects) == 1 and (column == 0 or same_length)):
            raise ValueError(
                f"Column {table.names[column]!r} looks like an identifier: its values are whole "
                f"numbers that hardly repeat. Leave it out with --id {column + 1}, or name the "
                "columns to use with --columns."
            )


def _rises(values: HostArray) -> bool:
    return bool((np.diff(values) > 0).all())


def _require_some(used: list[int], table: Table, left_out: dict[int, str]) -> None:
    if not used:
        reasons = "; ".join(f"{table.names[i][:40]!r}: {left_out[i]}" for i in sorted(left_out)[:6])
        raise ValueError(
            f"No column of numbers is left to cluster ({reasons}). Check --sep, or name columns "
            "of categories in --categorical."
        )
