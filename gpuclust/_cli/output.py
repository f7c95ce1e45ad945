"""Write the table with its clusters, and the picture."""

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
from gpuclust._cli.recipe import Prepared
from gpuclust._cli.report import WATCHED
from gpuclust._cli.tables import Columns
from gpuclust._storage.atomic import replacing
from gpuclust._typing import HostArray

_FORMULA, _NUMBER = r"^(\s*[-+=@]|[\t\r])", r"^ *[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? *$"
_PARQUET, _PICTURES = (".parquet", ".pq"), (".png", ".svg", ".pdf")


def check_targets(args: Namespace) -> None:
    """Refuse, before any work, a file that could not be written or that would destroy another."""
    given = {
        name: vars(args).get(name) for name in ("file", "model", "resume", "save", "plot", "output")
    }
    paths = {name: Path(path).resolve() for name, path in given.items() if path and path != "-"}
    for name in {"save", "plot", "output"} & set(paths):
        path = paths[name]
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"--{name} {given[name]}: that file cannot be written.")
        for other in set(paths) - {name}:
            if paths[other] == path and {name, other} != {"save", "resume"}:
                raise ValueError(f"--{name} {given[name]} would overwrite another of the files.")
    if "output" in paths and paths["output"].suffix.lower() in (".npy", ".xlsx", ".json", ".gz"):
        raise ValueError("--output writes CSV or Parquet: end it with .csv, .tsv or .parquet.")
    if "plot" in paths and paths["plot"].suffix.lower() not in _PICTURES:
        raise ValueError(f"--plot must end with one of {', '.join(_PICTURES)}.")
    if "plot" in paths and importlib.util.find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib: pip install matplotlib.")


def draw(path: str, model: Any, X: Any, labels: HostArray) -> None:
    """Write the overview of a model."""
    from gpuclust.plot import overview

    figure = overview(model, X, labels)
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix.lower()[1:], dpi=100)


def write_table(data: Prepared, labels: HostArray, args: Namespace) -> None:
    """Write each row as it came, with its cluster."""
    names, suffix = [*data.table.names, args.output_column], Path(args.output).suffix.lower()

    def labelled() -> Iterator[Columns]:
        done = 0
        for batch in data.table.batches():
            yield [*batch, pa.array(labels[done : (done := done + len(batch[0]))], pa.int64())]
            progress.advance(len(batch[0]))
        if done != len(labels):
            raise ValueError("The table changed while it was being clustered.")

    target = nullcontext(sys.stdout.buffer) if args.output == "-" else replacing(args.output)
    with target as stream, progress.shown(WATCHED, "writing", len(labels), "rows"):
        if suffix in _PARQUET:
            _write_parquet(stream, names, labelled())
            return
        separator = "\t" if suffix == ".tsv" else ","
        # Columns that were read whole as plain numbers need neither quotes nor escapes.
        plain = {*data.numbers.stored, len(names) - 1} - set(data.numbers.first_gap)
        plain = plain if args.decimal == "." else set()
        _write_lines(stream, [pa.array([name]) for name in names], separator, set())
        for batch in labelled():
            _write_lines(stream, batch, separator, plain)


def _write_parquet(stream: BinaryIO, names: list[str], batches: Iterator[Columns]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = pa.record_batch(next(batches), names)
    with ParquetWriter(stream, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(pa.record_batch(batch, names))


def _write_lines(stream: BinaryIO, batch: Columns, separator: str, plain: set[int]) -> None:
    """Write CSV. Arrow's own writer would put quotes around every cell of text."""
    cells = [_as_text(column) for column in batch]
    cells = [
        column if place in plain and separator == "," else _escaped(column, separator)
        for place, column in enumerate(cells)
    ]
    cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
    _, offsets, text = pc.binary_join_element_wise(*cells, separator).buffers()
    stream.write(text[: np.frombuffer(offsets, np.int32)[len(cells[0])]])


def _as_text(cells: Any) -> Any:
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()])
    return cells.cast(pa.string()).fill_null("")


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
