"""What a case is."""

from collections.abc import Callable
from typing import NamedTuple


class Timed(NamedTuple):
    """A job with untimed work first: ``prepare(X)`` returns the function to time."""

    prepare: Callable


class Case(NamedTuple):
    """Jobs take the rows. They return labels, a linkage matrix, neighbours or nothing."""

    job: str
    data: str
    ours: Callable | Timed
    peers: dict
    aim: float = 1  # the fastest peer's time over ours

    @property
    def name(self):
        return f"{self.job}: {self.data}"


def ready(job, X):
    """Return the function to time."""
    return job.prepare(X) if isinstance(job, Timed) else lambda: job(X)
