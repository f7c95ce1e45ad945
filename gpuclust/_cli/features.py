"""Parse a table's chosen columns once, and keep their numbers in a temporary file."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._cli.cells import CategoryEncoder, NotANumber, parse_numbers, remedy_for
from gpuclust._cli.table import Table
from gpuclust._estimators.preparation import MISSING_MARKS, Preparation, category_key
from gpuclust._typing import HostArray
from gpuclust._validation.blocks import BLOCK

#: The most categories in a column. Each becomes a feature.
MAX_CATEGORIES = 1000


class Feature(NamedTuple):
    """A column of numbers, or one category of a categorical column."""

    place: int  # of its column, in ``FeatureMatrix.columns``
    category: str | None


@dataclass(frozen=True)
class FeatureMatrix:
    """A table's rows, prepared as they are read. It slices by rows, as an HDF5 array does."""

    file: IO[bytes]  # float64 rows of numbers, NaN for missing values, and codes of categories
    n: int
    stored: list[int]  # the table's columns that the file holds
    columns: list[int]  # those of them that are used
    first_missing: dict[int, int]  # the row, for each column that has a missing value
    classes: HostArray | None  # a code for each row's --label, or -1
    preparation: Preparation = field(default_factory=Preparation)
    dtype: ClassVar[type] = np.float64

    @cached_property
    def features(self) -> list[Feature]:
        """What each column of the matrix stands for."""
        features = []
        for place, names in enumerate(self.preparation.categories or [None] * len(self.columns)):
            if names is None:
                features.append(Feature(place, None))
            else:
                features += [Feature(place, name) for name in names]
        return features

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and features."""
        return self.n, len(self.features)

    def __getitem__(self, index: tuple[slice, slice]) -> HostArray:
        start, stop, _ = index[0].indices(self.n)
        width = len(self.stored)
        self.file.seek(8 * start * width)
        rows = np.fromfile(self.file, np.float64, (stop - start) * width).reshape(-1, width)
        if self.columns != self.stored:
            rows = rows.compress(np.isin(self.stored, self.columns), axis=1)
        return self.preparation.transform_values(rows)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[HostArray]:
        """Yield a range of rows, a block at a time."""
        stop = self.n if stop is None else stop
        step = max(1, BLOCK // len(self.features))
        for first in range(start, stop, step):
            yield self[first : min(first + step, stop), :]

    def sample(self, n_values: int) -> HostArray:
        """Return evenly spaced rows of about so many values: all of them, if they are no more."""
        stride = 1 + (self.n * len(self.features) - 1) // n_values
        return np.concatenate([block[::stride].copy() for block in self.blocks()])

    def with_preparation(self, preparation: Preparation) -> "FeatureMatrix":
        """Return the same rows under another preparation."""
        return replace(self, preparation=preparation)


def read_features(
    table: Table,
    columns: list[int],
    encoders: dict[int, CategoryEncoder],
    label: int | None,
    args: Namespace,
    file: IO[bytes],
) -> FeatureMatrix:
    """Write some columns to a file: as codes if they have an encoder, and otherwise as numbers."""
    n = 0
    first_missing: dict[int, int] = {}
    totals = np.zeros(len(columns))
    class_encoder = CategoryEncoder()
    class_codes = []
    for batch in table.batches():
        block = np.empty((len(columns), len(batch[0])))
        for values, column in zip(block, columns, strict=True):
            if column in encoders:
                values[:] = _codes(batch[column], table.names[column], encoders[column])
            else:
                values[:] = _numbers(batch[column], table.names[column], n, args)
        missing = np.isnan(block)
        for place in np.flatnonzero(missing.any(axis=1)):
            first_missing.setdefault(columns[place], n + int(missing[place].argmax()))
        file.write(np.ascontiguousarray(block.T).data)
        if label is not None:
            class_codes.append(class_encoder.encode(batch[label]))
        n += len(batch[0])
        totals += np.nansum(block, axis=1)
        progress.advance(len(batch[0]))
    file.flush()
    if n == 0:
        raise ValueError("The table has no rows.")
    is_numeric = [column not in encoders for column in columns]
    _refuse_totals_row(block[is_numeric, -1], totals[is_numeric], n)
    classes = None if label is None else _classes(class_codes, class_encoder, args.missing)
    return FeatureMatrix(file, n, columns, columns, first_missing, classes)


def _numbers(cells: Any, name: str, first_row: int, args: Namespace) -> HostArray:
    try:
        return parse_numbers(cells, args.decimal, args.missing)
    except NotANumber as error:
        cell = str(cells[error.place].as_py())
        raise ValueError(
            f"Column {name!r} holds numbers, but row {first_row + error.place + 1:,} has "
            f"{cell[:40]!r}. {remedy_for(cell, args.decimal)}; or leave the column out with --drop."
        ) from None


def _codes(cells: Any, name: str, encoder: CategoryEncoder) -> HostArray:
    codes = encoder.encode(cells)
    if len(encoder.categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has more than {MAX_CATEGORIES:,} different values, which is too many "
            "to encode as categories. Leave it out; free text needs turning into numbers first."
        )
    return codes


def _classes(batches: list[HostArray], encoder: CategoryEncoder, marks: list[str]) -> HostArray:
    """Return the code of each row's class, or -1 where it is missing."""
    missing = {category_key(mark) for mark in (*MISSING_MARKS, *marks)}
    is_missing = np.array([category_key(name) in missing for name in encoder.categories])
    codes = np.concatenate(batches)
    codes[is_missing[codes]] = -1
    return codes


def _refuse_totals_row(last_row: HostArray, totals: HostArray, n: int) -> None:
    """Refuse a last row that, in most columns, is the sum of the rows above it."""
    is_sum = np.isclose(2 * last_row, totals, rtol=1e-9, atol=0) & (last_row != 0)
    if n > 5 and is_sum.sum() > max(1, np.count_nonzero(totals) / 2):
        raise ValueError(f"The last row, {n:,}, holds the totals of the others. Remove it.")
