"""Bring like with like: identical rows by hashing, and equal labels by counting."""

import numpy as np

from gpuclust._jit import kernel
from gpuclust._native.simd import as_unsigned
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

_ODD = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _hash(rows: HostArray, hashes: HostArray, start: int, stop: int) -> None:
    for i in range(start, stop):
        total, row = np.uint64(0), rows[i]
        for k in range(len(row)):
            bits = np.float64(row[k] + 0.0).view(np.uint64)  # Adding zero turns -0 into 0.
            mixed = (bits ^ (bits >> np.uint64(32)) ^ (as_unsigned(k) * _ODD)) * _ODD
            total += (mixed ^ (mixed >> np.uint64(29))) * _ODD
        hashes[i] = total


@kernel
def _match(rows: HostArray, hashes: HostArray, table: HostArray, first: HostArray) -> None:
    mask = len(table) - 1
    for i in range(len(rows)):
        slot = np.int64(hashes[i] >> np.uint64(24)) & mask
        first[i] = i
        while first[i] == i and table[slot] >= 0:
            j = table[slot]
            if hashes[j] == hashes[i]:
                unequal = 0
                for k in range(rows.shape[1]):
                    unequal += rows[i, k] != rows[j, k]
                first[i] = i if unequal else j
            slot = (slot + 1) & mask
        if first[i] == i:
            table[slot] = i


def first_occurrences(rows: HostArray) -> HostArray:
    """Return the lowest row equal to each row."""
    n = len(rows)
    hashes, first = np.empty(n, np.uint64), np.empty(n, np.int64)
    in_ranges(lambda *span: _hash(rows, hashes, *span), n, rows.size / 2)
    _match(rows, hashes, np.full(4 << n.bit_length(), -1, np.int32), first)
    return first


@kernel
def _deal(
    labels: HostArray, starts: HostArray, rows: HostArray, position: HostArray, dealt: HostArray
) -> None:
    for row in range(len(labels)):
        label = labels[row]
        rows[starts[label] + dealt[label]], position[starts[label] + dealt[label]] = (
            row,
            dealt[label],
        )
        dealt[label] += 1


def grouped(labels: HostArray) -> tuple[HostArray, HostArray]:
    """Return the rows in order of label, and the position of each among its own."""
    sizes, rows, position = np.bincount(labels), np.empty_like(labels), np.empty_like(labels)
    _deal(labels, np.cumsum(sizes) - sizes, rows, position, np.zeros_like(sizes))
    return rows, position
