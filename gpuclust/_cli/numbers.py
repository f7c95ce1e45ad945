"""Turn a table's cells into numbers, once, and keep those in a temporary file."""

import re
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust import _progress as progress
from gpuclust._api.blocks import BLOCK
from gpuclust._api.inputs import LARGEST
from gpuclust._cli.layout import GAPS, looks_numeric
from gpuclust._cli.tables import Table
from gpuclust._estimators.preparation import Preparation
from gpuclust._typing import HostArray

_PLAIN = r"^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"


@dataclass(frozen=True)
class Numbers:
    """Some of a table's columns, with NaN for gaps. It slices by rows, as an HDF5 array does."""

    path: Path
    n: int
    stored: list[int]  # the table's columns that the file holds
    columns: list[int]  # those that this shows
    first_gap: dict[int, int]  # the row, for each column that has one
    classes: HostArray | None  # a number for each row's label, or -1
    preparation: Preparation | None = None
    dtype: ClassVar[type] = np.float64

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns."""
        return self.n, len(self.columns)

    def __getitem__(self, index: tuple[slice, slice]) -> HostArray:
        start, stop, _ = index[0].indices(self.n)
        width = len(self.stored)
        rows = np.fromfile(self.path, float, (stop - start) * width, offset=8 * start * width)
        rows = rows.reshape(-1, width)
        if self.columns != self.stored:
            rows = rows.take([self.stored.index(column) for column in self.columns], axis=1)
        return rows if self.preparation is None else self.preparation.transform(rows)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[HostArray]:
        """Yield a range of rows, a block at a time."""
        stop, step = self.n if stop is None else stop, max(1, BLOCK // len(self.columns))
        return (self[first : min(first + step, stop), :] for first in range(start, stop, step))

    def sample(self, values: int) -> HostArray:
        """Return evenly spaced rows of about so many values: all of them, if they are no more."""
        stride = -(-self.n * len(self.columns) // values)
        return np.concatenate([block[::stride].copy() for block in self.blocks()])

    def prepared(self, preparation: Preparation | None) -> "Numbers":
        """Return the same rows under another preparation."""
        return replace(self, preparation=preparation)


def read_numbers(
    table: Table, columns: list[int], label: int | None, args: Namespace, folder: Path
) -> Numbers:
    """Read some columns as numbers, and one as classes."""
    n, path, gaps = 0, folder / "numbers", [*GAPS, *(mark.strip().lower() for mark in args.missing)]
    first_gap: dict[int, int] = {}
    total = np.zeros(len(columns))
    codes, classes = dict.fromkeys(gaps, -1), []
    with path.open("wb") as file:
        for batch in table.batches():
            block = np.empty((len(columns), len(batch[0])))
            for values, column in zip(block, columns, strict=True):
                values[:] = _parsed(batch[column], table.names[column], n, args, gaps)
                if not np.abs(values).max(initial=0) <= LARGEST:
                    if (huge := np.abs(values) > LARGEST).any():
                        _refuse(batch[column], int(huge.argmax()), table.names[column], n)
                    first_gap.setdefault(column, n + int(np.isnan(values).argmax()))
            file.write(np.ascontiguousarray(block.T).data)
            if label is not None:
                found = _tidied(batch[label]).fill_null("").dictionary_encode()
                known = [
                    codes.setdefault(name, len(codes)) for name in found.dictionary.to_pylist()
                ]
                classes.append(np.array(known, np.int32)[found.indices.to_numpy()])
            n, total = n + block.shape[1], total + np.nansum(block, axis=1)
            progress.advance(block.shape[1])
    if n == 0:
        raise ValueError("The table has no rows.")
    last = block[:, -1]
    sums = np.isclose(2 * last, total, rtol=1e-9, atol=0) & (last != 0)
    if n > 5 and sums.sum() > max(1, np.count_nonzero(total) / 2):
        raise ValueError(f"The last row, {n:,}, holds the totals of the others. Remove it.")
    return Numbers(
        path, n, columns, columns, first_gap, np.concatenate(classes) if classes else None
    )


def holds_text(cells: Any) -> bool:
    """Say whether a column is of a type for text."""
    return cells.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(cells.type)


def _tidied(cells: Any) -> Any:
    return pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string())))


def _parsed(cells: Any, name: str, first_row: int, args: Namespace, gaps: list[str]) -> Any:
    if not holds_text(cells) and not args.missing:
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if args.decimal == "." and not args.missing:
        try:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # Some cell needs a closer look.
    text = _tidied(cells)
    text = pc.if_else(pc.is_in(text, pa.array(gaps)), None, pc.utf8_ltrim(text, "+"))
    if args.decimal == "," and holds_text(cells):
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    text = pc.replace_substring(text, "\u2212", "-")
    if (bad := pc.index(pc.match_substring_regex(text, _PLAIN), False).as_py()) >= 0:
        _refuse(cells, bad, name, first_row, args.decimal)
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _refuse(cells: Any, row: int, name: str, first_row: int, decimal: str = ".") -> None:
    cell = str(cells[row].as_py())
    remedy = f"Correct it, or treat it as a gap with --missing {cell[:40]!r} --impute"
    if decimal == "." and re.fullmatch(r"\s*[-+]?\d*,\d+(e[-+]?\d+)?\s*", cell, re.IGNORECASE):
        remedy = "If the comma marks decimals, pass --decimal , and if thousands, remove it"
    elif looks_numeric(cell):
        remedy = "Numbers must be finite, with no units or thousands separators. Correct it"
    raise ValueError(
        f"Column {name!r} holds numbers, but row {first_row + row + 1:,} has {cell[:40]!r}. "
        f"{remedy}; or leave the column out with --drop."
    )
