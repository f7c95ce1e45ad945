"""The progress bar of the fit that is running in this thread, if its caller asked for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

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
            bar.close()


def advance(amount: int) -> None:
    """Count work as done."""
    if (bar := _bar.get()) is not None:
        bar.update(amount)


def pulse() -> None:
    """Keep the bar's clock running through a long step."""
    advance(0)
