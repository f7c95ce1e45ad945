"""Choose the columns to cluster on, and say why each other one is left out."""

import re
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust._cli.layout import GAPS, is_numeric_column
from gpuclust._cli.numbers import Numbers, holds_text
from gpuclust._cli.tables import Table
from gpuclust._typing import HostArray

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key)|id[\W_].*|index|row|unnamed: 0|__index_level_\d+__)|.*[a-z]I[Dd]"
)
_NUMBER_TYPES = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
)
_ENOUGH = 10  # rows, to judge a column by its values


def found(table: Table, name: str) -> int | None:
    """Return the column of a name: as it is spelt, or else the only one in any letter case."""
    if name in table.names:
        return table.names.index(name)
    alike = [i for i, own in enumerate(table.names) if own.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def named(table: Table, texts: list[str], option: str) -> list[int]:
    """Return the columns of some lists of names, positions from 1 and ranges of those."""
    columns: list[int] = []
    for text in texts:
        for part in [text] if found(table, text) is not None else text.split(","):
            span = re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())
            first, last = (int(span[1]), int(span[2] or span[1])) if span else (0, 0)
            places = range(first - 1, last) if 1 <= first <= last <= len(table.names) else []
            if (column := found(table, part)) is not None and places and [column] != [*places]:
                raise ValueError(
                    f"{option} {part} is both a position and the name of column {column + 1}. "
                    f"Write {first:02d} for the position, or {column + 1:02d} for the name."
                )
            if column is None and not places:
                shown = ", ".join(table.names[:20]) + (", ..." if len(table.names) > 20 else "")
                raise ValueError(
                    f"{option}: there is no column {part!r}. The {len(table.names)} are {shown}."
                )
            columns += places if column is None else [column]
    return list(dict.fromkeys(columns))


def label_column(table: Table, args: Namespace) -> int | None:
    """Return the column of true classes."""
    columns = named(table, [args.label] if args.label else [], "--label")
    if len(columns) > 1:
        raise ValueError("--label takes one column.")
    return columns[0] if columns else None


def candidates(table: Table, args: Namespace) -> tuple[list[int], dict[int, str]]:
    """Return the columns to read as numbers, and why the others are not."""
    left = dict.fromkeys(named(table, args.drop, "--drop"), "dropped")
    left |= dict.fromkeys(named(table, args.id, "--id"), "identifier")
    if (label := label_column(table, args)) is not None:
        left[label] = "label"
    if chosen := named(table, args.columns, "--columns"):
        left = dict.fromkeys(set(range(len(table.names))) - set(chosen), "not chosen") | left
    else:
        for column, cells in enumerate(next(table.batches(), [])):
            if _ID_NAME.fullmatch(table.names[column]):
                left.setdefault(column, "named like an identifier")
            elif holds_text(cells):
                some = cells[: max(50, 10**5 // len(table.names))].cast(pa.string()).fill_null("")
                words = [cell for cell in some.to_pylist() if cell.strip().lower() not in GAPS]
                words = [cell for cell in words if cell not in args.missing]
                if words and not is_numeric_column(words):
                    left.setdefault(column, "text")
            elif not any(test(cells.type) for test in _NUMBER_TYPES):
                left.setdefault(column, f"of type {cells.type}")
    return _some([i for i in chosen or range(len(table.names)) if i not in left], table, left), left


def screened(numbers: Numbers, table: Table, left: dict[int, str]) -> Numbers:
    """Leave out empty columns and row numbers, and stop at what may be an identifier."""
    sample, suspects = numbers[: max(1000, 10**6 // len(numbers.columns)), :], []
    empty: Any = np.isnan(sample).all(axis=0)
    for block in numbers.blocks() if empty.any() else ():
        empty &= np.isnan(block).all(axis=0)
    for column, values, is_empty in zip(numbers.columns, sample.T, empty, strict=True):
        if is_empty:
            left[column] = "empty"
        elif len(values) >= _ENOUGH and len(numbers.columns) > 1 and (values % 1 == 0).all():
            steps = np.diff(np.sort(values))
            if (steps == 1).all():
                left[column] = "numbers the rows"
            elif np.mean(steps > 0) > 0.9 and (len(values) >= 3 * _ENOUGH or _rises(values)):
                suspects.append((column, values))
    # Several such columns are measurements, such as coordinates, unless one runs in order.
    for column, values in suspects:
        same_length = values.min() >= 10_000 and len({len(f"{v:.0f}") for v in values}) == 1
        if _rises(values) or (len(suspects) == 1 and (column == 0 or same_length)):
            raise ValueError(
                f"Column {table.names[column]!r} looks like an identifier: its values are whole "
                f"numbers that hardly repeat. Leave it out with --id {column + 1}, or name the "
                "columns to use with --columns."
            )
    kept = _some([column for column in numbers.columns if column not in left], table, left)
    return replace(numbers, columns=kept)


def _rises(values: HostArray) -> bool:
    return bool((np.diff(values) > 0).all())


def _some(columns: list[int], table: Table, left: dict[int, str]) -> list[int]:
    if not columns:
        reasons = "; ".join(f"{table.names[i][:40]!r}: {left[i]}" for i in sorted(left)[:6])
        raise ValueError(f"No column of numbers is left to cluster ({reasons}). Check --sep.")
    return columns
