"""Read text, Parquet and ``.npy`` files as batches of Arrow columns. Text stays text."""

import csv
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpuclust._cli.layout import WHITESPACE, Layout, layout_of, separator_of, split

_HEAD = 1 << 18  # characters
_BLOCK = 1 << 22  # bytes

Columns = list[Any]


class Table(NamedTuple):
    """A table that can be read any number of times."""

    names: list[str]  # unique
    has_header: bool
    batches: Callable[[], Iterator[Columns]]


def opened(args: Namespace, folder: Path) -> Table:
    """Open the command's table. A pipe is first copied to the folder."""
    path = Path(args.file)
    if args.file == "-" or not path.is_file():
        source = sys.stdin.buffer if args.file == "-" else path.open("rb")
        with source, (path := folder / "input").open("wb") as copy:
            shutil.copyfileobj(source, copy)
    with path.open("rb") as stream:
        magic = stream.read(6)
    if magic == b"\x93NUMPY":
        return _npy(path)
    if magic[:4] == b"PAR1":
        return _parquet(path)
    try:
        return _text(path, args, folder)
    except (UnicodeError, csv.Error) as error:
        raise _unreadable(error, args.encoding) from None


def _unreadable(error: Exception, encoding: str) -> ValueError:
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        return ValueError(
            f"The file is not {encoding} text, Parquet or .npy. If it is text, name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        )
    cause = re.sub(r"^CSV parse error: Row #(\d+)", r"Near line \1", str(error))
    return ValueError(f"The table cannot be read. {cause}. Check its quotes, --sep and --skip.")


def _unique(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column{place}"
        while name in taken:
            name = f"{name}_{place}"
        taken[name] = None
    return list(taken)


def _npy(path: Path) -> Table:
    def mapped() -> Any:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or array.size == 0:
            raise ValueError(
                f"The array must hold rows of numbers, not {array.shape} {array.dtype}."
            )
        return array.reshape(len(array), -1)

    def batches() -> Iterator[Columns]:
        step = max(1, _BLOCK // 2 // d)
        for start in range(0, n, step):
            block = mapped()[start : start + step]  # Mapped afresh, so that read pages are let go.
            yield [*map(pa.array, np.array(block.T, block.dtype.newbyteorder("="), order="C"))]

    n, d = mapped().shape
    return Table(_unique([""] * d), False, batches)


def _parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    def batches() -> Iterator[Columns]:
        with ParquetFile(path, pre_buffer=False, buffer_size=_BLOCK // 4) as file:
            for batch in file.iter_batches(max(1024, _BLOCK // len(names))):
                yield batch.columns

    with ParquetFile(path) as file:
        names = _unique(file.schema_arrow.names)
    return Table(names, True, batches)


def _text(path: Path, args: Namespace, folder: Path) -> Table:
    def head() -> list[str]:
        with path.open(encoding=encoding) as stream:
            for _ in range(args.skip):
                stream.readline()
            lines = stream.readlines(_HEAD) + [stream.readline() for _ in range(8)]
        if any("\0" in line for line in lines):
            raise UnicodeError
        return [lines[0].removeprefix("\ufeff"), *lines[1:]]

    encoding = args.encoding
    separator = separator_of(head(), args.sep, args.decimal)
    if separator == WHITESPACE:
        source = path.open(encoding=encoding)
        with source, (path := folder / "tabbed").open("w", encoding="utf-8", newline="") as copy:
            lines = (line.removeprefix("\ufeff") for line in source)
            csv.writer(copy, delimiter="\t").writerows(map(split, lines))
        separator, encoding = "\t", "utf-8"
    layout = layout_of(head(), separator, args.header, args.skip)
    names = _unique(layout.names or [""] * layout.width)
    return Table(names, layout.names is not None, partial(_rows, path, encoding, separator, layout))


def _rows(path: Path, encoding: str, separator: str, layout: Layout) -> Iterator[Columns]:
    def blank_or_fatal(row: Any) -> str:
        return "error" if row.text.replace(separator, "").strip() else "skip"

    names = [str(place) for place in range(layout.width)]
    reading = pa.csv.ReadOptions(
        column_names=names, skip_rows=layout.skip, encoding=encoding, block_size=_BLOCK
    )
    reading.use_threads = False  # Errors then say where they are.
    parsing = pa.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, invalid_row_handler=blank_or_fatal
    )
    as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with (
            pa.OSFile(str(path)) as file,
            pa.csv.open_csv(file, reading, parsing, as_text) as batches,
        ):
            for batch in batches:
                if pc.any(_is_blank(batch.column(0))).as_py():
                    batch = batch.filter(pc.invert(reduce(pc.and_, map(_is_blank, batch.columns))))
                if len(batch):
                    yield batch.columns
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise _unreadable(error, encoding) from None


def _is_blank(cells: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")
