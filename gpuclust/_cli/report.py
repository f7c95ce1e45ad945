"""The summary of a clustering, as data for ``--json`` and as lines of text."""

import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from gpuclust._api.describe import describe
from gpuclust._typing import HostArray
from gpuclust.metrics import matched_accuracy, sampled_silhouette

if TYPE_CHECKING:
    from gpuclust._cli.recipe import Prepared

#: Whether anyone would see a progress bar.
WATCHED = sys.stderr.isatty()
_MOST_SCORED = 10**6  # rows
_CLUSTERS_SHOWN, _COLUMNS_SHOWN, _NAMES_SHOWN = 20, 6, 40


def agreement(classes: HostArray, labels: HostArray) -> dict[str, Any]:
    """Score labels against true classes."""
    return {
        "accuracy": matched_accuracy(classes, labels),
        "ari": float(adjusted_rand_score(classes, labels)),
        "nmi": float(normalized_mutual_info_score(classes, labels)),
    }


def agreement_text(scores: dict[str, Any]) -> str:
    """Return those scores as text."""
    return f"accuracy {scores['accuracy']:.1%}, ARI {scores['ari']:.3f}, NMI {scores['nmi']:.3f}"


def summary_of(data: "Prepared", labels: HostArray) -> dict[str, Any]:
    """Return the columns, the clusters and their quality. Rows are counted from 1."""
    names, numbers, about = data.table.names, data.numbers, describe(data.numbers, labels)
    within = about.size @ about.radius**2
    offsets = about.center - np.average(about.center, axis=0, weights=about.size)
    between = about.size @ (offsets**2).sum(axis=1)
    silhouette = sampled_silhouette(numbers, labels)
    quality = {
        "variance_explained": float(between / (between + within)) if between else 0.0,
        "silhouette": None if math.isnan(silhouette) else silhouette,
    }
    if numbers.classes is not None and (numbers.classes >= 0).any():
        rows = np.flatnonzero(numbers.classes >= 0)
        if len(rows) > _MOST_SCORED:
            rows = np.random.default_rng(0).choice(rows, _MOST_SCORED)
        quality |= agreement(numbers.classes[rows], labels[rows]) | {"rows_scored": len(rows)}
    centres, scaling = about.center, numbers.preparation
    if scaling is not None and scaling.spread is not None:
        centres = centres * scaling.spread + np.array(scaling.offset)
    parts = (part.tolist() for part in (about.label, about.size, centres, about.central_rows + 1))
    return {
        "rows": numbers.n,
        "columns_used": [names[column] for column in numbers.columns],
        "columns_left_out": {names[column]: why for column, why in sorted(data.left_out.items())},
        "columns_filled": [names[c] for c in numbers.columns if c in numbers.first_gap],
        "n_clusters": len(about.label),
        "clusters": [
            {
                "cluster": label,
                "size": size,
                "center": centre,
                "central_rows": [*filter(None, rows)],
            }
            for label, size, centre, rows in zip(*parts, strict=True)
        ],
        "quality": quality,
    }


def lines(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the summary as text."""
    used, quality, clusters = summary["columns_used"], summary["quality"], summary["clusters"]
    yield f"Rows:      {summary['rows']:,}"
    yield f"Used:      {_listed(used)}"
    if left := summary["columns_left_out"]:
        yield f"Left out:  {_listed([f'{name} ({why})' for name, why in left.items()])}"
    if summary["columns_filled"]:
        yield f"Filled:    gaps in {_listed(summary['columns_filled'])}"
    if "resumed" in summary:
        yield f"Resumed:   {summary['resumed']}"
    yield f"Method:    {summary['method']}, on {summary['device']}, in {summary['seconds']:.2f} s"
    silhouette = (
        "" if quality["silhouette"] is None else f", silhouette {quality['silhouette']:.3f}"
    )
    yield f"Quality:   {quality['variance_explained']:.1%} of variance explained{silhouette}"
    if "accuracy" in quality:
        yield f"Labels:    {agreement_text(quality)}, on {quality['rows_scored']:,} rows"
    yield ""
    more = ["..."] if len(used) > _COLUMNS_SHOWN else []
    table = [
        ["cluster", "size", *(name[:18] for name in used[:_COLUMNS_SHOWN]), *more, "central rows"]
    ]
    for cluster in clusters[:_CLUSTERS_SHOWN]:
        centre = (f"{value:.4g}" for value in cluster["center"][:_COLUMNS_SHOWN])
        rows = ", ".join(map(str, cluster["central_rows"]))
        table.append([str(cluster["cluster"]), f"{cluster['size']:,}", *centre, *more, rows])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield from ("  ".join(map(str.rjust, row, widths)) for row in table)
    if len(clusters) > _CLUSTERS_SHOWN:
        yield f"and {len(clusters) - _CLUSTERS_SHOWN:,} more clusters, which --json lists"
    if summary["wrote"]:
        yield from ("", f"Wrote {', '.join(summary['wrote'])}")


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
