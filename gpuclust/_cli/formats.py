"""Tell a file's format by its first bytes, and open it as a table."""

import codecs
import re
import shutil
import sys
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import arff
import numpy as np
import pyarrow as pa

from gpuclust._cli.archives import ARCHIVES, unpack
from gpuclust._cli.delimited import read_delimited, unreadable
from gpuclust._cli.excel import read_workbook
from gpuclust._cli.scratch import Scratch
from gpuclust._cli.table import BATCH_BYTES, Batch, Table, unique_names
from gpuclust._cli.transpose import transpose
from gpuclust._typing import HostArray

#: A pattern for the first bytes of each format that is read, other than delimited text.
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "parquet": rb"PAR1\x15",
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "arff": rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*\n)*@relation\s",
}
#: The same for binary formats that people keep data in, and that are not read.
_OTHER_SIGNATURES = {
    "an HDF5 file": rb"\x89HDF",
    "a NetCDF file": rb"CDF[\x01\x02\x05]",
    "an Arrow or Feather file": rb"ARROW1\0",
    "an SQLite database": rb"SQLite format 3\0",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[ABX]\d\n|X\n\0\0\0",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>",
    "a PDF file": rb"%PDF-",
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a 7z, RAR or Zstandard archive": rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_ARFF_ATTRIBUTE = r"""(?im)^([ \t]*@attribute\s+(?:'[^']*'|"[^"]*"|[^'"\s]+)\s+)"""
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def open_table(args: Namespace, scratch: Scratch) -> Table:
    """Open the command's table."""
    path = _regular_file(args.file, scratch)
    kind = _format_of(path)
    if kind in ARCHIVES:
        path = unpack(path, kind, scratch)
        kind = _format_of(path)
    if args.sheet is not None and kind != "workbook":
        raise ValueError("--sheet chooses a sheet of a workbook, and this file is not one.")
    if kind == "text":
        table = read_delimited(path, args, scratch, args.encoding, args.sep)
    elif kind == "workbook":
        table = read_workbook(path, args, scratch)
    elif kind == "arff":
        table = _read_arff(path, args.encoding)
    elif kind == "parquet":
        table = _read_parquet(path)
    elif kind == "npy":
        table = _read_npy(path)
    else:
        raise ValueError(
            f"This is {'an archive inside another' if kind in ARCHIVES else kind}, which cannot "
            "be read. Save the table as CSV, Excel, Parquet, ARFF or .npy."
        )
    return transpose(table, args) if args.transpose else table


def _regular_file(name: str, scratch: Scratch) -> Path:
    """Return a file that can be read more than once. A pipe is copied."""
    if name != "-" and Path(name).is_file():
        return Path(name)
    path = scratch.new_path()
    with sys.stdin.buffer if name == "-" else open(name, "rb") as source, path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return path


def _format_of(path: Path) -> str:
    """Return a key of either table of signatures, "a binary file" or "text"."""
    with path.open("rb") as stream:
        head = stream.read(1 << 16)
    signatures = _SIGNATURES | _OTHER_SIGNATURES
    kind = next((kind for kind in signatures if re.match(signatures[kind], head)), "text")
    if kind == "zip":
        # A damaged archive is reported when it is unpacked.
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                return "workbook"
    return "a binary file" if kind == "text" and _is_binary(head) else kind


def _is_binary(head: bytes) -> bool:
    """Say whether bytes have a run of zeros or many kinds of control code, and are not UTF-16."""
    control_codes = {byte for byte in head if byte < 32}
    return (b"\0\0\0" in head or len(control_codes) > 12) and not head.startswith(_BYTE_ORDER_MARKS)


def _read_arff(path: Path, encoding: str) -> Table:
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
        # The library would cut the fractions off Weka's integers, and it has no type for dates.
        text = re.sub(_ARFF_ATTRIBUTE + r"integer[ \t]*$", r"\1numeric", text)
        text = re.sub(_ARFF_ATTRIBUTE + r"date\b.*", r"\1string", text)
        content = arff.loads(text)
    except UnicodeError as error:
        raise unreadable(error, encoding) from None
    except arff.ArffException as error:
        raise ValueError(f"The ARFF file cannot be read. {error}") from None
    if not content["data"]:
        raise ValueError("The table has no rows.")
    names, types = zip(*content["attributes"], strict=True)
    batch = [pa.array(column) for column in zip(*content["data"], strict=True)]
    return Table(
        names=unique_names(names),
        has_header=True,
        batches=lambda: iter([batch]),
        # A nominal attribute's type is the list of its values.
        nominal=frozenset(place for place, kind in enumerate(types) if isinstance(kind, list)),
    )


def _read_npy(path: Path) -> Table:
    def memory_map() -> HostArray:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or array.size == 0:
            raise ValueError(
                f"The array must hold rows of numbers, not {array.shape} {array.dtype}."
            )
        return array.reshape(len(array), -1)

    def batches() -> Iterator[Batch]:
        step = max(1, BATCH_BYTES // 2 // d)
        for start in range(0, n, step):
            # Mapped afresh, so that the pages already read are let go.
            block = memory_map()[start : start + step]
            columns = np.array(block.T, block.dtype.newbyteorder("="), order="C")
            yield [pa.array(column) for column in columns]

    n, d = memory_map().shape
    return Table(unique_names([""] * d), has_header=False, batches=batches)


def _read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    def batches() -> Iterator[Batch]:
        with ParquetFile(path, pre_buffer=False, buffer_size=BATCH_BYTES // 4) as file:
            for batch in file.iter_batches(max(1024, BATCH_BYTES // len(names))):
                yield batch.columns

    with ParquetFile(path) as file:
        names = unique_names(file.schema_arrow.names)
    return Table(names, has_header=True, batches=batches)
