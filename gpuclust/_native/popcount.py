"""Whole rows of distances between rows of bits, which are packed 64 to a word."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpuclust._core.bits import EMPTY, bit_distance
from gpuclust._jit import kernel
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

_WORDS = 4  # that are counted in one pass
_STRIP = 256  # targets whose words stay in cache while the queries go by


class BitDistances:
    """Rows of one of the ``BIT_METRICS``."""

    def __init__(self, rows: HostArray, kind: int) -> None:
        self.kind = kind
        self.n_columns = rows.shape[1]
        packed = np.packbits(rows != 0, axis=1)
        words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % (8 * _WORDS)))).view(np.uint64)
        self.counts = np.bitwise_count(words).sum(axis=1) + EMPTY
        self.words = np.ascontiguousarray(words.T)

    def fill(self, ids: HostArray, out: HostArray, places: HostArray) -> None:
        """Write the distances of the rows ``ids`` at the start of ``out[places]``."""

        def task(start: int, stop: int) -> None:
            some = slice(start, stop)
            bits = self.words, self.counts, self.kind, self.n_columns
            _fill(*bits, ids[some], np.empty(_STRIP, np.int64), out, places[some])

        in_ranges(task, len(ids), len(ids) * (self.words.size / 16 + len(self.counts)))


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@kernel
def _fill(
    words: HostArray,
    counts: HostArray,
    kind: int,
    n_columns: int,
    ids: HostArray,
    differing: HostArray,
    out: HostArray,
    places: HostArray,
) -> None:
    """``words`` is (a multiple of 4, n). Loops run over views from 0, so that they vectorise."""
    for left in range(0, len(counts), _STRIP):
        strip_counts = counts[left : left + _STRIP]
        width = len(strip_counts)
        for line in range(len(ids)):
            i = ids[line]
            for j in range(width):
                differing[j] = 0
            for w in range(0, len(words), _WORDS):
                a, b, c, d = words[w, i], words[w + 1, i], words[w + 2, i], words[w + 3, i]
                others_a = words[w, left:]
                others_b = words[w + 1, left:]
                others_c = words[w + 2, left:]
                others_d = words[w + 3, left:]
                for j in range(width):
                    first_two = _popcount(a ^ others_a[j]) + _popcount(b ^ others_b[j])
                    last_two = _popcount(c ^ others_c[j]) + _popcount(d ^ others_d[j])
                    differing[j] += first_two + last_two
            distances = out[places[line], left:]
            count = counts[i]
            for j in range(width):
                distances[j] = bit_distance(kind, differing[j], count + strip_counts[j], n_columns)
