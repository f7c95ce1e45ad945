"""The progress bar of the call that is running in this thread, if its caller asked for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUERIES = "queries"
_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def shown(verbose: bool, title: str, total: int | None, unit: str) -> Iterator[None]:
    """Show a bar on standard error while the block runs, if ``verbose``."""
    bar = None
    if verbose:
        from tqdm.auto import tqdm

        bar = tqdm(desc=title, total=total, unit=f" {unit}", unit_scale=True, miniters=0)
    token = _bar.set(bar)
    try:
        yield
        if bar is not None and total is not None:
            bar.update(total - bar.n)
    finally:
        _bar.reset(token)
        if bar is not None:
            bar.leave = bar.n > 0  # A call that stops at once may be about to start again.
            bar.close()


def advance(amount: int) -> None:
    """Count work as done."""
    if (bar := _bar.get()) is not None:
        bar.update(amount)


def searched(queries: float) -> None:
    """Count queries as answered, if that is what the bar counts. Some are searched twice."""
    if (bar := _bar.get()) is not None and bar.unit == f" {QUERIES}":
        bar.update(min(queries, bar.total - bar.n))


def pulse() -> None:
    """Keep the bar's clock running through a long step."""
    advance(0)
