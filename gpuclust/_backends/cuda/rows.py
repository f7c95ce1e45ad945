"""Find duplicate rows by hashing."""

import cupy

from gpuclust._backends.array_api.sorting import first_occurrences_by_hash
from gpuclust._backends.cuda.kernels.rows import hash_rows
from gpuclust._backends.cuda.launch import launch
from gpuclust._typing import Array

_ROWS = 64


def first_occurrences(rows: Array) -> Array:
    """Return the lowest row equal to each row."""
    n, d = rows.shape
    hashes = cupy.empty(n, cupy.int64)
    launch(hash_rows, -(-n // _ROWS), rows, hashes, n, d, ROWS=_ROWS)
    return first_occurrences_by_hash(rows, hashes)
