"""``gpuclust predict``."""

import time
from argparse import Namespace
from typing import Any

import numpy as np

from gpuclust._backends.devices import device_name
from gpuclust._backends.routing import LIGHT_JOB, select_device
from gpuclust._cli import output
from gpuclust._cli.formats import open_table
from gpuclust._cli.models import nearest_distances, open_model, predict_labels
from gpuclust._cli.novelty import distance_facts
from gpuclust._cli.recipe import Dataset, apply_recipe
from gpuclust._cli.report import lines
from gpuclust._cli.scratch import Scratch
from gpuclust._cli.summary import summarize

__all__ = ["lines", "run"]


def run(args: Namespace) -> dict[str, Any]:
    """Label a table's rows with a saved model."""
    output.check_targets(args)
    model, notes = open_model(args.model, args.device)
    with Scratch() as scratch:
        table = open_table(args, scratch)
        data = apply_recipe(table, args, scratch, model.n_features_in_, notes)
        start = time.perf_counter()
        labels = predict_labels(model, data.matrix)
        distances = nearest_distances(model, data.matrix)
        facts = {
            "method": type(model).__name__,
            "seconds": time.perf_counter() - start,
            "device": device_name(select_device(np.empty(0), args.device, LIGHT_JOB)),
            "distances": distance_facts(model, distances),
        }
        summary = summarize(data, labels, model, are_new_rows=True) | facts
        if args.output:
            output.write_table(
                data, {args.output_column: labels, _distance_column(data, args): distances}, args
            )
    return summary | {"wrote": [args.output] if args.output else []}


def _distance_column(data: Dataset, args: Namespace) -> str:
    is_taken = "distance" in (*data.table.names, args.output_column)
    return f"{args.output_column}_distance" if is_taken else "distance"
