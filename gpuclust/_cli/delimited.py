"""Read delimited text, such as CSV."""

import csv
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpuclust._cli.layout import Layout, find_layout
from gpuclust._cli.scratch import Scratch
from gpuclust._cli.table import BATCH_BYTES, Batch, Table, unique_names

_WHITESPACE = "whitespace"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": _WHITESPACE, " ": _WHITESPACE}
_HEAD_CHARACTERS = 1 << 18


def read_delimited(
    path: Path, args: Namespace, scratch: Scratch, encoding: str, separator: str | None
) -> Table:
    """Open a text table, finding its separator if none is given."""
    try:
        if separator is None:
            separator = _find_separator(_head(path, encoding, args.skip), args.decimal)
        separator = _SEPARATOR_NAMES.get(separator.lower(), separator)
        if separator == _WHITESPACE:
            path = _copy_with_tabs(path, encoding, scratch.new_path())
            separator = "\t"
            encoding = "utf-8"
        elif len(separator.encode()) != 1:
            raise ValueError(f"--sep must be one character, tab or whitespace, not {separator!r}.")
        layout = find_layout(_head(path, encoding, args.skip), separator, args)
    except (UnicodeError, csv.Error) as error:
        raise unreadable(error, encoding) from None
    return Table(
        names=unique_names(layout.names or [""] * layout.width),
        has_header=layout.names is not None,
        batches=partial(_batches, path, encoding, separator, layout),
        has_row_names=layout.names is not None and layout.names[0] == "",
    )


def unreadable(error: Exception, encoding: str) -> ValueError:
    """Word an error of the decoder or the CSV parser."""
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        return ValueError(
            f"The file is not {encoding} text. Name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16."
        )
    cause = re.sub(r"^CSV parse error: Row #(\d+)", r"Near line \1", str(error))
    return ValueError(f"The table cannot be read. {cause}. Check its quotes, --sep and --skip.")


def _head(path: Path, encoding: str, skip: int) -> list[str]:
    """Return the first lines: at least nine, however long they are."""
    with path.open(encoding=encoding) as stream:
        for _ in range(skip):
            stream.readline()
        lines = stream.readlines(_HEAD_CHARACTERS) + [stream.readline() for _ in range(8)]
    if any("\0" in line for line in lines):
        raise UnicodeError
    return [lines[0].removeprefix("\ufeff"), *lines[1:]]


def _find_separator(lines: list[str], decimal: str) -> str:
    """Return the separator that gives the later lines one width."""
    scores = {separator: _evenness(lines, separator) for separator in "\t;|,"}
    # Blanks between numbers, as in "5,1 3,5", show that the commas mark decimals.
    n_spaced = sum(bool(re.search(r",\d+ +-?\d+,\d", line)) for line in lines)
    if decimal == "," or n_spaced > len(lines) / 2:
        scores[","] /= 2
    best = max(scores, key=scores.__getitem__)
    if (scores[best] < 0.6 or best == "\t") and _evenness(lines, _WHITESPACE) > scores[best]:
        return _WHITESPACE
    return best if scores[best] or decimal == "." else ";"


def _evenness(lines: list[str], separator: str) -> float:
    """Return the share of the later lines that have the usual width, or 0 if that is one cell."""
    if separator == _WHITESPACE:
        rows = [_split_at_blanks(line) for line in lines]
    else:
        rows = list(csv.reader(lines, delimiter=separator))
    widths = [len(row) for row in rows if any(map(str.strip, row))]
    widths = widths[len(widths) // 4 :] or [1]
    width, count = Counter(widths).most_common(1)[0]
    return count / len(widths) if width > 1 else 0.0


def _split_at_blanks(line: str) -> list[str]:
    """Split a line at runs of blanks outside quotes."""
    line = line.removeprefix("\ufeff").strip().replace("\t", " ")
    return next(csv.reader([line], delimiter=" ", skipinitialspace=True))


def _copy_with_tabs(path: Path, encoding: str, target: Path) -> Path:
    """Copy a table with a tab for each run of blanks, since Arrow splits at one character."""
    with (
        path.open(encoding=encoding) as source,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        csv.writer(copy, delimiter="\t").writerows(map(_split_at_blanks, source))
    return target


def _batches(path: Path, encoding: str, separator: str, layout: Layout) -> Iterator[Batch]:
    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(separator, "").strip() else "skip"

    names = [str(place) for place in range(layout.width)]
    reading = pa.csv.ReadOptions(
        column_names=names, skip_rows=layout.skip, encoding=encoding, block_size=BATCH_BYTES
    )
    reading.use_threads = False  # Errors then say where they are.
    parsing = pa.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
    )
    as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with (
            pa.OSFile(str(path)) as file,
            pa.csv.open_csv(file, reading, parsing, as_text) as batches,
        ):
            for batch in batches:
                if pc.any(_is_blank(batch.column(0))).as_py():
                    is_empty_row = reduce(pc.and_, map(_is_blank, batch.columns))
                    batch = batch.filter(pc.invert(is_empty_row))
                if len(batch):
                    yield batch.columns
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise unreadable(error, encoding) from None


def _is_blank(cells: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")
