"""The command's arguments. This imports nothing heavy, so that help is instant."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from gpuclust import __version__

METHODS = {
    "agglomerative": "AgglomerativeClustering",
    "hdbscan": "HDBSCAN",
    "finch": "FINCH",
    "birch": "Birch",
    "streaming-hac": "StreamingHAC",
}


def number_or_word(text: str) -> float | str | None:
    """Parse a value such as 0.5, 2000, auto or none."""
    if text.isalpha():
        return None if text.lower() == "none" else text.lower()
    return int(text) if text.isdigit() else float(text)


def cluster_counts(text: str) -> list[int] | list[str]:
    """Parse 5, 2,5,10 or auto."""
    return ["auto"] if text.lower() == "auto" else list(dict.fromkeys(map(int, text.split(","))))


#: Each option sets the estimator's parameter of the same name: its type, and its help.
OPTIONS: dict[str, tuple[Any, str]] = {
    "linkage": (str.lower, "ward (the default), single, complete, average...; not for finch"),
    "metric": (
        str.lower,
        "euclidean (the default), cosine, jaccard, haversine...; not for streaming-hac",
    ),
    "p": (float, "the power of the minkowski metric"),
    "distance_threshold": (float, "agglomerative: merge only below this height, instead of -k"),
    "min_cluster_size": (int, "rows in smaller clusters are outliers, with the label -1"),
    "memory_budget": (float, "agglomerative: the most bytes to spend on stored distances"),
    "min_samples": (int, "hdbscan: the rows within a core distance; more gives more outliers"),
    "max_cluster_size": (int, "hdbscan: the most rows in a cluster"),
    "cluster_selection_method": (str.lower, "hdbscan: eom (the default) or leaf"),
    "cluster_selection_epsilon": (float, "hdbscan: do not split clusters below this distance"),
    "allow_single_cluster": (None, "hdbscan: let all the rows form one cluster"),
    "representative": (str.lower, "finch: mean, mean_of_means, prototype or prototype_of_means"),
    "early_exit": (None, "finch: drop links longer than any at the first level"),
    "neighbors": (str.lower, "finch: exact or approximate"),
    "threshold": (number_or_word, "birch: a subcluster's largest radius, auto or isodata"),
    "branching_factor": (int, "birch: the most entries in a node"),
    "max_subclusters": (number_or_word, "birch: a number, auto or none"),
    "global_clustering": (str.lower, "birch: hierarchical or kmeans"),
    "refine": (int, "birch: passes that give each row to the nearest centre"),
    "algorithm": (str.lower, "birch: auto, tree or batch"),
    "min_window": (int, "streaming-hac: the clusters left after merging"),
    "max_window": (int, "streaming-hac: the clusters held before merging"),
    "half_life": (float, "birch, streaming-hac: rows after which a row weighs half"),
    "random_state": (int, "finch, birch: the seed"),
}


def flag(parameter: str) -> str:
    """Return the option that sets a parameter."""
    return "-k" if parameter == "n_clusters" else "--" + parameter.replace("_", "-")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gpuclust: error: {message}. See {self.prog} --help.\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the arguments, with the marks of ``--missing`` in the form that cells are put in."""
    args = parser().parse_args(argv)
    if "missing" in args:
        args.missing = [mark.strip().lower() for mark in args.missing]
        if args.decimal == ",":
            args.missing += [mark.replace(",", ".") for mark in args.missing if "," in mark]
    return args


def parser() -> argparse.ArgumentParser:
    """Return the parser of every subcommand."""
    top = _Parser(prog="gpuclust", description="Exact hierarchical and streaming clustering.")
    top.add_argument("--version", action="version", version=f"gpuclust {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.add_argument("--json", action="store_true", help="print the summary as JSON")
        return sub

    cluster = command("cluster", "Cluster the rows of a table.")
    _add_table(cluster)
    _add_method(cluster)
    cluster.add_argument(
        "--tree", metavar="OUT", help="write Newick (.nwk) or SciPy's matrix (.npy)"
    )
    predict = command("predict", "Give new rows the clusters of a saved model.")
    predict.add_argument("model", metavar="MODEL", help="a file written by --save")
    _add_table(predict)
    demo = command("demo", "Cluster scikit-learn's handwritten digits.")
    command("compile", "Compile the CPU kernels now, on all cores, so that no job waits for it.")
    command("info", "Say which devices and backends work.")
    for sub in (cluster, demo):
        sub.add_argument("--plot", metavar="OUT.png", help="draw the result; also .svg or .pdf")
    for sub in (cluster, predict, demo):
        sub.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    return top


def _add_table(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="CSV, Excel, Parquet, ARFF or .npy; - for standard input")
    add("-o", "--output", metavar="OUT", help="write the rows with their clusters: CSV or .parquet")
    add("--output-column", default="cluster", metavar="NAME", help="the name of the new column")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or by position from 1")
    add("--transpose", action="store_true", help="exchange the rows and the columns first")
    add = command.add_argument_group("columns, by name or by position from 1").add_argument
    add("--id", action="append", default=[], metavar="COLUMNS", help="identifiers, to name rows by")
    add("--label", metavar="COLUMN", help="true classes, to leave out and to score against")
    add = command.add_argument_group("reading text").add_argument
    add("--sep", metavar="CHAR", help="the separator: a character, tab or whitespace")
    add("--decimal", choices=(".", ","), default=".", metavar="CHAR", help=". or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--units", action=argparse.BooleanOptionalAction, help="whether units follow the header")
    add("--skip", type=int, default=0, metavar="N", help="lines to pass over first")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16")
    add("--missing", action="append", default=[], metavar="TEXT", help="marks a missing value")


def _add_method(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("features").add_argument
    add("--columns", action="append", default=[], help="use only these, such as age,income or 2-10")
    add("--drop", action="append", default=[], metavar="COLUMNS", help="leave these out")
    add(
        "--categorical", action="append", default=[], metavar="COLUMNS", help="one-hot encode these"
    )
    add("--scale", choices=("standard", "minmax", "none"), help="rescale each column")
    add(
        "--impute",
        choices=("median", "mean"),
        nargs="?",
        const="median",
        help="fill missing values",
    )
    add = command.add_argument_group("method").add_argument
    add("--method", choices=METHODS, type=str.lower, help="the default is agglomerative")
    absent: dict[str, Any] = {"default": argparse.SUPPRESS}
    counts = "auto (the default), a number, or several such as 5,10,20 for a column each"
    add("-k", "--n-clusters", type=cluster_counts, metavar="N", help=counts, **absent)
    add("--height", type=float, metavar="X", help="cut the tree at this height, instead of -k")
    add("--level", type=int, metavar="N", help="finch: take this level, from 1 for the finest")
    for name, (kind, text) in OPTIONS.items():
        how = {"action": "store_true"} if kind is None else {"type": kind, "metavar": "X"}
        add(flag(name), help=text, **absent, **how)
    add = command.add_argument_group("models").add_argument
    add("--save", metavar="MODEL", help="save the model; birch and streaming-hac also on the way")
    add("--resume", metavar="MODEL", help="carry on a saved birch or streaming-hac stream")
    add("--append", action="store_true", help="with --resume: add the rows of another table")
    add("--checkpoint-every", type=int, default=10**6, metavar="ROWS", help="default 1,000,000")
