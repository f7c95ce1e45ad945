"""Exchange a table's rows and columns, in memory."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust._backends.memory import require
from gpuclust._cli import columns
from gpuclust._cli.cells import as_text
from gpuclust._cli.table import Batch, Table, listed, unique_names


def transpose(table: Table, args: Namespace) -> Table:
    """Return a table whose row names are this one's header, and whose header is its row names.

    This uses up ``--id``, which gives the column of row names in the file as it is.
    """
    cells = _whole_columns(table)
    is_text = [columns.is_text(table, i, column, args.missing) for i, column in enumerate(cells)]
    ids = _row_name_columns(table, args, is_text)
    args.id = []
    others = [column for column in range(len(cells)) if column not in ids]
    kept = [column for column in others if not is_text[column]]
    if not kept:
        raise ValueError("--transpose: there is no column of numbers to make a row of.")
    if text_columns := [table.names[column] for column in others if is_text[column]]:
        warnings.warn(f"--transpose leaves out the text in {listed(text_columns)}.", stacklevel=1)

    n = len(cells[0])
    end_to_end = pa.concat_arrays([cells[column] for column in kept])
    starts = n * np.arange(len(kept))
    batch = [end_to_end.take(starts + row) for row in range(n)]
    names = [name.strip() for name in cells[ids[0]].to_pylist()] if ids else [""] * n
    if table.has_header:
        batch.insert(0, pa.array([table.names[column] for column in kept]))
        names.insert(0, table.names[ids[0]] if ids else "name")
    return Table(
        names=unique_names(names),
        has_header=bool(ids),
        batches=lambda: iter([batch]),
        has_row_names=table.has_header,
    )


def _row_name_columns(table: Table, args: Namespace, is_text: list[bool]) -> list[int]:
    if args.id:
        return columns.resolve(table, args.id, "--id")
    if table.has_row_names or columns.is_named_like_id(table.names[0]):
        return [0]
    return [is_text.index(True)] if any(is_text) else []


def _whole_columns(table: Table) -> Batch:
    """Return each column as one array of text, so that cells of any types can share a column."""
    batches: list[list[Any]] = []
    for batch in table.batches():
        batches.append([_exact_text(column) for column in batch])
        require(
            4 * len(batches) * sum(c.nbytes for c in batches[-1]), None, "Transposing the table"
        )
    if not batches:
        raise ValueError("The table has no rows.")
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]


def _exact_text(cells: Any) -> Any:
    """Return cells as text. A float32's own digits would be read back as another float64."""
    return as_text(cells.cast(pa.float64()) if pa.types.is_floating(cells.type) else cells)
