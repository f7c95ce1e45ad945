"""The summary of a clustering, as lines of text."""

import sys
from collections.abc import Iterator
from typing import Any

from gpuclust._cli.columns import TEXT
from gpuclust._cli.table import listed

#: Whether anyone would see a progress bar.
SHOW_PROGRESS = sys.stderr.isatty()

_CLUSTERS_SHOWN = 20
_FEATURES_SHOWN = 6
_NAMES_SHOWN = 40


def lines(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the summary as text."""
    clusters = summary["clusters"][:_CLUSTERS_SHOWN]
    yield f"Rows:      {summary['rows']:,}"
    yield from _column_lines(summary)
    if "resumed" in summary:
        yield f"Resumed:   {summary['resumed']}"
    yield f"Method:    {summary['method']}, on {summary['device']}, in {summary['seconds']:.2f} s"
    yield from _choice_lines(summary)
    yield from _quality_lines(summary["quality"])
    yield ""
    yield from _table_lines(clusters, summary["features"])
    if summary["n_clusters"] > len(clusters):
        yield f"and {summary['n_clusters'] - len(clusters):,} more clusters, which --json lists"
    if any(cluster["traits"] for cluster in clusters):
        yield ""
        yield "What sets each cluster apart, with the whole table's figure in brackets:"
        for cluster in clusters:
            traits = "; ".join(map(_trait_text, cluster["traits"]))
            yield f"{cluster['cluster']:>7}  {traits or 'near the average in every column'}"
    if summary["wrote"]:
        yield ""
        yield f"Wrote {', '.join(summary['wrote'])}"


def agreement_text(scores: dict[str, Any]) -> str:
    """Return the scores of labels against true classes as text."""
    return f"accuracy {scores['accuracy']:.1%}, ARI {scores['ari']:.3f}, NMI {scores['nmi']:.3f}"


def _column_lines(summary: dict[str, Any]) -> Iterator[str]:
    yield f"Used:      {listed(summary['columns_used'], _NAMES_SHOWN)}"
    if encoded := summary["columns_encoded"]:
        counts = [f"{name} ({len(categories)})" for name, categories in encoded.items()]
        yield f"Encoded:   the categories of {listed(counts, _NAMES_SHOWN)}"
    if left_out := summary["columns_left_out"]:
        reasons = [f"{name} ({why})" for name, why in left_out.items()]
        yield f"Left out:  {listed(reasons, _NAMES_SHOWN)}"
        if TEXT in left_out.values():
            yield "           To use a text column's categories, name it in --categorical."
    if filled := summary["columns_filled"]:
        yield f"Filled:    missing values in {listed(filled, _NAMES_SHOWN)}"


def _choice_lines(summary: dict[str, Any]) -> Iterator[str]:
    if "candidates" in summary:
        best, *others = (
            f"{c['n_clusters']} (score {c['score']:.2f})" for c in summary["candidates"]
        )
        rest = f"; also try -k {', '.join(others)}" if others else ""
        yield f"Chose:     -k {best}{rest}"
    if summary.get("level_sizes"):
        yield f"Levels:    {', '.join(map(str, summary['level_sizes']))} clusters"
    if n_outliers := summary["n_outliers"]:
        yield f"Outliers:  {n_outliers:,} of the rows, with the label -1"
    if distances := summary.get("distances"):
        yield (
            f"Distance:  median {distances['median']:.3g} and largest {distances['largest']:.3g} "
            f"to what was fitted; far for {distances['rows_far']:,} of the rows"
        )


def _quality_lines(quality: dict[str, Any]) -> Iterator[str]:
    scores = []
    if quality["variance_explained"] is not None:
        scores.append(f"{quality['variance_explained']:.1%} of variance explained")
    if quality["silhouette"] is not None:
        scores.append(f"silhouette {quality['silhouette']:.3f}")
    if scores:
        yield f"Quality:   {', '.join(scores)}"
    if "accuracy" in quality:
        yield f"Labels:    {agreement_text(quality)}, on {quality['rows_scored']:,} rows"


def _table_lines(clusters: list[dict[str, Any]], features: list[str]) -> Iterator[str]:
    more = ["..."] if len(features) > _FEATURES_SHOWN else []
    headings = [name[:18] for name in features[:_FEATURES_SHOWN]]
    table = [["cluster", "size", *headings, *more, "central rows"]]
    for cluster in clusters:
        center = [_number_text(value) for value in cluster["center"][:_FEATURES_SHOWN]]
        rows = cluster.get("central_ids", cluster["central_rows"])
        central = ", ".join(str(row)[:40] for row in rows)
        table.append([str(cluster["cluster"]), f"{cluster['size']:,}", *center, *more, central])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  ".join([*map(str.rjust, row[:-1], widths), row[-1]])


def _trait_text(trait: dict[str, Any]) -> str:
    mean = trait["mean"]
    overall = trait["overall_mean"]
    if trait["category"] is not None:
        category = trait["category"][:40] or "empty"
        return f"{trait['column']} is {category} in {mean:.0%} ({overall:.0%})"
    direction = "high" if trait["deviations"] > 0 else "low"
    return f"{direction} {trait['column']}, {_number_text(mean)} ({_number_text(overall)})"


def _number_text(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
