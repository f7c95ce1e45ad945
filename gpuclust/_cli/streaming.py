"""Feed a one-pass model, with checkpoints that a later run can resume from.

A checkpoint records how many rows it has had of its table, and their digest. So it can tell that
table, even if it has grown, from any other.
"""

import hashlib
from argparse import Namespace
from typing import Any

from gpuclust import _progress as progress
from gpuclust._cli.features import FeatureMatrix
from gpuclust._cli.models import rows_counted_from, save_model
from gpuclust._cli.recipe import Dataset
from gpuclust._cli.report import SHOW_PROGRESS
from gpuclust._typing import HostArray
from gpuclust._validation import inputs


class Position:
    """How far through a table a model is."""

    def __init__(self) -> None:
        self.rows = 0
        self.digest = hashlib.sha256()

    def advance(self, block: HostArray) -> None:
        """Count the next rows of the table."""
        self.rows += len(block)
        self.digest.update(block.data)

    def checkpoint(self, n: int) -> dict[str, Any]:
        """Return the note to save, for a table of ``n`` rows."""
        return {"rows": self.rows, "sha256": self.digest.hexdigest(), "complete": self.rows == n}


def feed(model: Any, data: Dataset, args: Namespace) -> dict[str, Any]:
    """Give a model the rows that it has not had. Returns what to add to the summary."""
    matrix = data.matrix
    every = inputs.whole_number(args.checkpoint_every, "--checkpoint-every")
    if not args.resume and (_needs_all_rows(model) or not args.save):
        model.fit(matrix)
        if args.save:
            data.notes["checkpoint"] = _position_after(matrix, matrix.n).checkpoint(matrix.n)
        return {}
    position = Position()
    facts = {}
    if args.resume:
        position = _resume_position(matrix, data.notes.get("checkpoint"), args)
        after = f"after row {position.rows:,} of this table"
        facts["resumed"] = after if position.rows else "with this table as new rows"
    with progress.shown(SHOW_PROGRESS, "clustering", matrix.n - position.rows, "rows"):
        while position.rows < matrix.n:
            for block in matrix.blocks(position.rows, min(position.rows + every, matrix.n)):
                with rows_counted_from(position.rows):
                    model.partial_fit(block)
                position.advance(block)
            data.notes["checkpoint"] = position.checkpoint(matrix.n)
            if args.save and position.rows < matrix.n:
                save_model(model, args.save, data.notes)
    return facts


def _needs_all_rows(model: Any) -> bool:
    """Say whether a model takes several passes, as BIRCH does to refine or to find a threshold."""
    return bool(getattr(model, "refine", 0)) or getattr(model, "threshold", None) == "isodata"


def _position_after(matrix: FeatureMatrix, n_rows: int) -> Position:
    position = Position()
    for block in matrix.blocks(0, min(n_rows, matrix.n)):
        position.advance(block)
    return position


def _resume_position(
    matrix: FeatureMatrix, checkpoint: dict[str, Any] | None, args: Namespace
) -> Position:
    """Return where to carry on in this table. A model saved from Python has no checkpoint."""
    if checkpoint is not None:
        position = _position_after(matrix, checkpoint["rows"])
        if position.digest.hexdigest() == checkpoint["sha256"]:
            return position
        if not checkpoint["complete"]:
            raise ValueError(
                f"{args.resume} stopped at row {checkpoint['rows']:,} of another table. Resume it "
                "with that table first."
            )
    if not args.append:
        raise ValueError(
            f"This table does not start with the rows that {args.resume} last had. If all its "
            "rows are new, pass --append. If it is a corrected table, start again without --resume."
        )
    return Position()
