"""The fixed positions in a stream at which ``refresh_every`` takes the global step."""

from gpuclust._streaming.stream import Stream
from gpuclust._typing import Array, HostArray


def last_refresh(n_rows: int, every: int) -> int:
    """Return the latest position so far: a multiple of ``every``, or a power of two before that."""
    return n_rows - n_rows % every if n_rows >= every else 1 << (n_rows.bit_length() - 1)


def extended(
    stream: Stream, rows: Array, weight: HostArray | None, every: int | None
) -> tuple[Stream, Stream | None]:
    """Return the stream after some rows, and as it was at the last position among them, if any."""
    n = rows.shape[0]
    stop = 0 if every is None else last_refresh(stream.n_rows + n, every) - stream.n_rows
    if stop <= 0:
        return stream.extended(rows, weight), None
    snapshot = stream.extended(rows[:stop, :], None if weight is None else weight[:stop])
    snapshot = snapshot.caught_up()  # So that the two do not each take in the same rows.
    if stop == n:
        return snapshot, snapshot
    return snapshot.extended(rows[stop:, :], None if weight is None else weight[stop:]), snapshot
