"""Temporary files that have no name, so that even a killed run leaves no copy of the table."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO


class Scratch(ExitStack):
    """The temporary files of one run. They are deleted when its ``with`` block ends."""

    def new_file(self) -> IO[bytes]:
        """Return an empty file, open for writing and reading."""
        return self.enter_context(tempfile.TemporaryFile(prefix="gpuclust-"))

    def new_path(self) -> Path:
        """Return a path to write to. Only Linux has paths for files with no name."""
        if sys.platform == "linux":
            return Path(f"/proc/self/fd/{self.new_file().fileno()}")
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="gpuclust-"))
        return Path(folder) / "table"
