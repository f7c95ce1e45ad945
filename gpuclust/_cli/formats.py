"""Tell a file's format by its first bytes, and open it as a table."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuclust._cli.delimited import read_delimited
from gpuclust._cli.scratch import Scratch
from gpuclust._cli.table import BATCH_BYTES, Batch, Table, unique_names
from gpuclust._typing import HostArray


def open_table(args: Namespace, scratch: Scratch) -> Table:
    """Open the command's table."""
    path = _regular_file(args.file, scratch)
    head = _first_bytes(path)
    if head.startswith(b"\x93NUMPY"):
        return _read_npy(path)
    if head.startswith(b"PAR1"):
        return _read_parquet(path)
    return read_delimited(path, args, scratch, args.encoding, args.sep)


def _regular_file(name: str, scratch: Scratch) -> Path:
    """Return a file that can be read more than once. A pipe is copied."""
    if name != "-" and Path(name).is_file():
        return Path(name)
    path = scratch.new_path()
    with sys.stdin.buffer if name == "-" else open(name, "rb") as source, path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return path


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(1 << 16)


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
