"""Feed a one-pass model, with checkpoints that a later run can resume from."""

import hashlib
from argparse import Namespace
from typing import Any

from gpuclust import _progress as progress
from gpuclust._api import inputs
from gpuclust._cli.recipe import Prepared
from gpuclust._cli.report import WATCHED
from gpuclust._storage.files import write


def feed(model: Any, data: Prepared, args: Namespace) -> dict[str, Any]:
    """Give a model the rows that it has not had. Returns what to add to the summary.

    A checkpoint records how many rows it has had of its table, and their digest. So it can tell
    that table, even if it has grown, from one of new rows.
    """
    numbers, digest, facts = data.numbers, hashlib.sha256(), {}
    done, every = 0, inputs.whole_number(args.checkpoint_every, "--checkpoint-every")
    if last := data.notes.get("checkpoint"):
        for block in numbers.blocks(0, min(last["rows"], numbers.n)):
            digest.update(block.data)
        if digest.hexdigest() == last["sha256"]:
            done, facts = last["rows"], {"resumed": f"after row {last['rows']:,} of this table"}
        elif last["complete"]:
            digest, facts = hashlib.sha256(), {"resumed": "with this table as new rows"}
        else:
            raise ValueError(
                f"{args.resume} stopped at row {last['rows']:,} of another table. Resume it with "
                "that table first."
            )

    def note(block: Any) -> None:
        nonlocal done
        done += len(block)
        if args.save:
            digest.update(block.data)
            position = {"rows": done, "sha256": digest.hexdigest(), "complete": done == numbers.n}
            data.notes["checkpoint"] = position

    # The threshold and the refining of BIRCH's thesis take passes over all the rows.
    whole = getattr(model, "refine", 0) or getattr(model, "threshold", None) == "isodata"
    if not hasattr(model, "n_features_in_") and (whole or not args.save):
        model.fit(numbers)
        for block in numbers.blocks() if args.save else ():
            note(block)
    with progress.shown(
        WATCHED and bool(args.save or last), "clustering", numbers.n - done, "rows"
    ):
        while done < numbers.n and (args.save or args.resume):
            for block in numbers.blocks(done, min(done + every, numbers.n)):
                model.partial_fit(block)
                note(block)
            if args.save and done < numbers.n:
                write(model, args.save, data.notes)
    return facts
