"""Write the table with its clusters, the tree, and the picture."""

import importlib.util
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust import _progress as progress
from gpuclust._api.newick import to_newick
from gpuclust._cli.cells import as_text
from gpuclust._cli.recipe import Dataset
from gpuclust._cli.report import SHOW_PROGRESS
from gpuclust._cli.summary import row_names
from gpuclust._cli.table import Batch
from gpuclust._io.atomic import replacing
from gpuclust._typing import HostArray

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_NUMBER = r"^ *[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? *$"
_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".npy", ".xlsx", ".xls", ".ods", ".arff", ".json", ".gz", ".bz2", ".xz", ".zip")
_NEWICK = (".nwk", ".newick", ".tree", ".tre")
_MATRICES = (".npy", ".csv", ".tsv")
_INPUTS = ("file", "model", "resume")
_OUTPUTS = ("output", "plot", "tree", "save")
_PICTURES = (".png", ".svg", ".pdf")


def check_targets(args: Namespace) -> None:
    """Refuse, before any work, a file that could not be written or that would destroy another."""
    given = {name: vars(args).get(name) for name in (*_INPUTS, *_OUTPUTS)}
    paths = {name: Path(path).resolve() for name, path in given.items() if path and path != "-"}
    for name in paths.keys() & _OUTPUTS:
        path = paths[name]
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"--{name} {given[name]}: that file cannot be written.")
        for other in set(paths) - {name}:
            if paths[other] == path and {name, other} != {"save", "resume"}:
                raise ValueError(f"--{name} {given[name]} would overwrite another of the files.")
    if "output" in paths and paths["output"].suffix.lower() in _NOT_WRITTEN:
        raise ValueError("--output writes CSV or Parquet: end it with .csv, .tsv or .parquet.")
    if given["tree"] and Path(args.tree).suffix.lower() not in (*_NEWICK, *_MATRICES):
        raise ValueError(
            "--tree must end with .nwk for Newick, or .npy or .csv for SciPy's matrix."
        )
    if "plot" in paths and paths["plot"].suffix.lower() not in _PICTURES:
        raise ValueError(f"--plot must end with one of {', '.join(_PICTURES)}.")
    if "plot" in paths and importlib.util.find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib: pip install matplotlib.")


def draw(
    path: str, model: Any, X: Any, labels: HostArray, leaf_labels: list[str] | None = None
) -> None:
    """Write the overview of a model."""
    from gpuclust.plot import overview

    figure = overview(model, X, labels, leaf_labels=leaf_labels)
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix.lower()[1:], dpi=100)


def write_tree(path: str, model: Any, data: Dataset) -> None:
    """Write a model's tree as Newick or as a linkage matrix, by the file's suffix."""
    tree = model.linkage_matrix_
    suffix = Path(path).suffix.lower()
    with replacing(path) as stream:
        if suffix in _NEWICK:
            stream.write(f"{to_newick(tree, leaf_names(model, data))}\n".encode())
        elif suffix == ".npy":
            np.save(stream, tree)
        else:
            np.savetxt(stream, tree, "%.17g", "\t" if suffix == ".tsv" else ",")


def leaf_names(model: Any, data: Dataset) -> list[str]:
    """Name the leaves of a model's tree: by the rows' identifiers, or their numbers from 1."""
    if hasattr(model, "subcluster_labels_"):
        return [f"subcluster{number}" for number in range(len(model.subcluster_labels_))]
    if data.id_columns:
        return row_names(data, np.arange(data.matrix.n))
    return [str(row + 1) for row in range(data.matrix.n)]


def write_table(data: Dataset, columns: dict[str, HostArray], args: Namespace) -> None:
    """Write each row as it came, followed by some new columns, such as its cluster."""
    if taken := columns.keys() & set(data.table.names):
        raise ValueError(
            f"The table already has a column {min(taken)!r}. Choose another --output-column."
        )
    names = [*data.table.names, *columns]
    suffix = Path(args.output).suffix.lower()
    batches = _extended_batches(data, list(columns.values()))
    target = nullcontext(sys.stdout.buffer) if args.output == "-" else replacing(args.output)
    with target as stream, progress.shown(SHOW_PROGRESS, "writing", data.matrix.n, "rows"):
        if suffix in _PARQUET:
            _write_parquet(stream, names, batches)
            return
        separator = "\t" if suffix == ".tsv" else ","
        plain = _plain_columns(data) if args.decimal == "." and separator == "," else set()
        plain |= set(range(len(data.table.names), len(names)))
        _write_lines(stream, [pa.array([name]) for name in names], separator, set())
        for batch in batches:
            _write_lines(stream, batch, separator, plain)


def _extended_batches(data: Dataset, columns: list[HostArray]) -> Iterator[Batch]:
    start = 0
    for batch in data.table.batches():
        stop = start + len(batch[0])
        added = [column[start:stop] for column in columns]
        yield [
            *batch,
            *(pa.array(part, pa.int64() if part.dtype.kind == "i" else None) for part in added),
        ]
        progress.advance(stop - start)
        start = stop
    if start != data.matrix.n:
        raise ValueError("The table changed while it was being clustered.")


def _plain_columns(data: Dataset) -> set[int]:
    """Return the table's columns that hold only numbers, and so need no quotes or escapes."""
    matrix = data.matrix
    numeric = {matrix.columns[place] for place, category in matrix.features if category is None}
    return numeric - set(matrix.first_missing)


def _write_parquet(stream: BinaryIO, names: list[str], batches: Iterator[Batch]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = pa.record_batch(next(batches), names)
    with ParquetWriter(stream, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(pa.record_batch(batch, names))


def _write_lines(stream: BinaryIO, batch: Batch, separator: str, plain: set[int]) -> None:
    """Write CSV. Arrow's own writer would put quotes around every cell of text."""
    cells = [as_text(column) for column in batch]
    cells = [
        column if place in plain else _escaped(column, separator)
        for place, column in enumerate(cells)
    ]
    cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
    # An Arrow array of text holds its cells end to end, so its buffer is the lines to write.
    _, offsets, text = pc.binary_join_element_wise(*cells, separator).buffers()
    end = np.frombuffer(offsets, np.int32)[len(cells[0])]
    stream.write(text[:end])


def _escaped(cells: Any, separator: str) -> Any:
    """Keep a spreadsheet from running a cell as a formula, and quote what must be quoted."""
    risky = pc.match_substring_regex(cells, _FORMULA)
    if pc.any(risky).as_py():
        risky = pc.and_not(risky, pc.match_substring_regex(cells, _NUMBER))
        cells = pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
    special = pc.match_substring_regex(cells, f'["\r\n;\t{separator}]')
    if pc.any(special).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(special, quoted, cells)
    return cells
