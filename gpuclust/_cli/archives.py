"""Unpack a compressed table."""

import bz2
import gzip
import io
import lzma
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from gpuclust._cli.scratch import Scratch
from gpuclust._cli.table import listed

#: The formats that ``unpack`` takes.
ARCHIVES = ("gzip", "bzip2", "xz", "zip")
# zipfile raises RuntimeError for a password, and bz2 raises OSError for damage.
_FAILURES = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def unpack(path: Path, kind: str, scratch: Scratch) -> Path:
    """Return a temporary copy of the one file that an archive holds."""
    target = scratch.new_path()
    try:
        with _open_content(path, kind) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    except _FAILURES as error:
        raise ValueError(f"The {kind} file cannot be unpacked: {error}.") from None
    return target


def _open_content(path: Path, kind: str) -> io.BufferedIOBase:
    if kind == "gzip":
        return gzip.open(path)
    if kind == "bzip2":
        return bz2.open(path)
    if kind == "xz":
        return lzma.open(path)
    with zipfile.ZipFile(path) as archive:
        # macOS adds hidden files to the archives that it makes.
        names = [
            member.filename
            for member in archive.infolist()
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
        ]
        if len(names) != 1:
            raise ValueError(
                f"The zip file holds {len(names):,} files ({listed(names, 5)}), where one table "
                "is needed. Unpack it, and name the one to read."
            )
        return archive.open(names[0])  # type: ignore[return-value]
