"""Run a subcommand, print its summary, and turn whatever goes wrong into one line."""

import json
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from gpuclust._cli.arguments import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status."""
    args = parse_arguments(argv)
    # Stop as on Ctrl-C, so that temporary files are removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command = import_module(f"gpuclust._cli.{args.command}")
            summary = command.run(args)
        lines = [json.dumps(summary)] if args.json else map(_printable, command.lines(summary))
        table_is_on_stdout = vars(args).get("output") == "-"
        print(*lines, sep="\n", file=sys.stderr if table_is_on_stdout else sys.stdout)
    except (ValueError, TypeError, LookupError, OSError, MemoryError, RuntimeError) as error:
        _say("error", _error_text(error))
        return 1
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _error_text(error: Exception) -> str:
    from gpuclust._validation.inputs import RowError

    if isinstance(error, RowError):
        return error.message(f"{error.row + 1:,}").replace("In X,", "In the table,")
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: object) -> None:
    print(f"gpuclust: {kind}: {_printable(str(message))}", file=sys.stderr)


def _printable(text: str) -> str:
    """Keep a table's own text from moving the cursor or breaking the line."""
    return "".join(character if character.isprintable() else " " for character in text)
