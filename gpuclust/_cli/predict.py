"""``gpuclust predict``."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.devices import device_name, placed
from gpuclust._cli import output, recipe, report, tables
from gpuclust._cli.numbers import Numbers
from gpuclust._cli.report import lines
from gpuclust._storage.files import read
from gpuclust._typing import HostArray

__all__ = ["lines", "run"]


def run(args: Namespace) -> dict[str, Any]:
    """Label a table's rows with a saved model."""
    output.check_targets(args)
    model, notes = opened_model(args.model, args)
    with tempfile.TemporaryDirectory(prefix="gpuclust-") as folder:
        table = tables.opened(args, Path(folder))
        data = recipe.applied(table, args, Path(folder), model.n_features_in_, notes)
        start, labels = time.perf_counter(), predicted(model, data.numbers)
        facts = {"method": type(model).__name__, "seconds": time.perf_counter() - start}
        facts |= {"device": device_name(placed(np.empty(0), args.device, 0))}
        summary = report.summary_of(data, labels) | facts
        if args.output:
            output.write_table(data, labels, args)
    return summary | {"wrote": [args.output] if args.output else []}


def opened_model(path: str, args: Namespace) -> tuple[Any, dict[str, Any]]:
    """Return a saved model that takes plain rows, and its notes."""
    model, notes = read(path)
    if not hasattr(model, "n_features_in_"):
        raise ValueError(f"The model in {path} has not been fitted.")
    if (names := vars(model).pop("feature_names_in_", None)) is not None:
        notes["columns"] = {"names": names.tolist(), "header": True}
    return model.set_params(device=args.device), notes


def predicted(model: Any, numbers: Numbers) -> HostArray:
    """Return every row's label, in four bytes a row."""
    labels, done = np.empty(numbers.n, np.int32), 0
    with progress.shown(report.WATCHED, "labelling", numbers.n, "rows"):
        for block in numbers.blocks():
            labels[done : (done := done + len(block))] = model.predict(block)
    return labels
