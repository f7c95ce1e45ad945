"""Run a subcommand, print its summary, and turn whatever goes wrong into one line."""

import json
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from gpuclust._cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status."""
    args = parser().parse_args(argv)
    # Stop as on Ctrl-C, so that temporary files are removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command = import_module(f"gpuclust._cli.{args.command}")
            summary = command.run(args)
        lines = [json.dumps(summary)] if args.json else map(_printable, command.lines(summary))
        print(*lines, sep="\n", file=sys.stderr if vars(args).get("output") == "-" else sys.stdout)
    except (ValueError, TypeError, LookupError, OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, OSError) and error.filename:
            _say("error", f"{error.filename}: {error.strerror}.")
        else:
            _say("error", error)
        return 1
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: object) -> None:
    print(f"gpuclust: {kind}: {_printable(str(message))}", file=sys.stderr)


def _printable(text: str) -> str:
    """Keep a table's own text from moving the cursor or breaking the line."""
    return "".join(character if character.isprintable() else " " for character in text)
