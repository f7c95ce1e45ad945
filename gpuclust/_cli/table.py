"""A table of any format, as batches of Arrow columns."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

#: The rough size of a batch, in bytes.
BATCH_BYTES = 1 << 22

#: An Arrow array for each column.
Batch = list[Any]


class Table(NamedTuple):
    """A table that can be read any number of times. The cells of a text file stay text."""

    names: list[str]  # unique
    has_header: bool
    batches: Callable[[], Iterator[Batch]]
    has_row_names: bool = False  # in the first column, as R and pandas write them
    nominal: frozenset[int] = frozenset()  # the columns that the file declares to be categories


def unique_names(names: Iterable[str]) -> list[str]:
    """Name each unnamed column by its position, and add the position to a repeated name."""
    taken: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column{place}"
        while name in taken:
            name = f"{name}_{place}"
        taken[name] = None
    return list(taken)


def listed(names: list[str], most: int = 20) -> str:
    """Return the first names of a list, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
