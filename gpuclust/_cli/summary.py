"""The summary of a clustering, as the data that ``--json`` prints. Rows are counted from 1."""

import math
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from gpuclust._api import scoring
from gpuclust._api.describe import Description, describe
from gpuclust._cli.cells import as_text
from gpuclust._cli.features import FeatureMatrix
from gpuclust._cli.recipe import Dataset
from gpuclust._core.cuts import OUTLIER
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._typing import HostArray
from gpuclust._validation.blocks import Blocks
from gpuclust.metrics import matched_accuracy

_MAX_ROWS_SCORED = 10**6
_SILHOUETTE_ROWS = 2000
#: The metrics under which a table of new rows does not give the distances between them.
_NEED_FITTED_ROWS = ("precomputed", "seuclidean", "mahalanobis")
#: A cluster is set apart by so many columns at most, each so many standard deviations out at least.
_MAX_TRAITS = 3
_MIN_DEVIATIONS = 0.25


def summarize(
    data: Dataset, labels: HostArray, model: Any, are_new_rows: bool = False
) -> dict[str, Any]:
    """Return the columns, the clusters and their quality."""
    matrix = data.matrix
    names = data.table.names
    p = getattr(model, "p", 2.0)
    metric = Metric.named(getattr(model, "metric", "euclidean"), p).name
    clusters = [
        {"cluster": int(label), "size": int(size), "center": [], "traits": [], "central_rows": []}
        for label, size in zip(*np.unique(labels, return_counts=True), strict=True)
    ]
    quality: dict[str, Any] = {"variance_explained": None, "silhouette": None}
    can_measure = not (are_new_rows and metric in _NEED_FITTED_ROWS)
    about = describe(matrix, labels, metric=metric if can_measure else "euclidean", p=p)
    if can_measure:
        _add_central_rows(clusters, about, data)
        silhouette = _silhouette(matrix, labels, metric, p)
        quality["silhouette"] = None if math.isnan(silhouette) else silhouette
    if metric != "precomputed":
        _add_centers_and_traits(clusters, about, data)
    if metric not in ("precomputed", "haversine"):
        quality["variance_explained"] = _variance_explained(about)
    if matrix.classes is not None:
        quality |= _sampled_agreement(matrix.classes, labels)
    clusters = [cluster for cluster in clusters if cluster["cluster"] != OUTLIER]
    return {
        "rows": matrix.n,
        "columns_used": [names[column] for column in matrix.columns],
        "columns_left_out": {names[column]: why for column, why in sorted(data.left_out.items())},
        "columns_filled": [names[c] for c in matrix.columns if c in matrix.first_missing],
        "columns_encoded": {
            names[column]: categories
            for column, categories in zip(
                matrix.columns, matrix.preparation.categories or [], strict=False
            )
            if categories is not None
        },
        "features": [] if metric == "precomputed" else _feature_names(data),
        "n_clusters": len(clusters),
        "n_outliers": int(np.count_nonzero(labels == OUTLIER)),
        "clusters": clusters,
        "quality": quality,
    }


def agreement(classes: HostArray, labels: HostArray) -> dict[str, Any]:
    """Score labels against true classes."""
    return {
        "accuracy": matched_accuracy(classes, labels),
        "ari": float(adjusted_rand_score(classes, labels)),
        "nmi": float(normalized_mutual_info_score(classes, labels)),
    }


def row_names(data: Dataset, rows: HostArray) -> list[str]:
    """Return the identifiers of some rows, which are numbered from 0 and in ascending order."""
    names: list[str] = []
    start = 0
    for batch in data.table.batches():
        stop = start + len(batch[0])
        places = rows[np.searchsorted(rows, start) : np.searchsorted(rows, stop)] - start
        parts = [as_text(batch[column].take(places)).to_pylist() for column in data.id_columns]
        names += [" ".join(map(str.strip, cells)) for cells in zip(*parts, strict=True)]
        start = stop
        if len(names) == len(rows):
            break
    return names


def _sampled_agreement(classes: HostArray, labels: HostArray) -> dict[str, Any]:
    rows = np.flatnonzero(classes >= 0)
    if len(rows) == 0:
        return {}
    if len(rows) > _MAX_ROWS_SCORED:
        rows = np.random.default_rng(0).choice(rows, _MAX_ROWS_SCORED)
    return agreement(classes[rows], labels[rows]) | {"rows_scored": len(rows)}


def _silhouette(matrix: FeatureMatrix, labels: HostArray, metric: MetricLike, p: float) -> float:
    blocks = Blocks(matrix)
    ids, rows = blocks.sample(_SILHOUETTE_ROWS)
    distances = scoring.sample_distances(ids, rows, scoring.fitted_metric(blocks, metric, p))
    return scoring.silhouette_without_outliers(distances, labels[ids])


def _variance_explained(about: Description) -> float:
    """Return the share of the clustered rows' variance that lies between their clusters."""
    size = np.where(about.label == OUTLIER, 0, about.size)
    if not size.any():
        return 0.0
    within = size @ about.radius**2
    offsets = about.center - np.average(about.center, axis=0, weights=size)
    between = size @ (offsets**2).sum(axis=1)
    return float(between / (between + within)) if between else 0.0


def _feature_names(data: Dataset) -> list[str]:
    names = []
    for place, category in data.matrix.features:
        column = data.table.names[data.matrix.columns[place]]
        names.append(column if category is None else f"{column}={category}")
    return names


def _add_central_rows(clusters: list[dict[str, Any]], about: Description, data: Dataset) -> None:
    for cluster, rows in zip(clusters, about.central_rows, strict=True):
        cluster["central_rows"] = (rows[rows >= 0] + 1).tolist()
    if data.id_columns:
        rows = np.sort(about.central_rows[about.central_rows >= 0])
        name_of = dict(zip((rows + 1).tolist(), row_names(data, rows), strict=True))
        for cluster in clusters:
            cluster["central_ids"] = [name_of[row] for row in cluster["central_rows"]]


def _add_centers_and_traits(
    clusters: list[dict[str, Any]], about: Description, data: Dataset
) -> None:
    """Add each cluster's mean, and the features in which that is furthest from the table's."""
    matrix = data.matrix
    mean = np.average(about.center, axis=0, weights=about.size)
    deviations = (about.center - mean) / _standard_deviations(matrix, mean)
    # A cluster is told by the categories that it has, rather than by those that it lacks.
    is_category = np.array([feature.category is not None for feature in matrix.features])
    strengths = np.where(is_category, deviations, np.abs(deviations))
    centers = _in_table_units(matrix, about.center).tolist()
    overall = _in_table_units(matrix, mean).tolist()
    for number, cluster in enumerate(clusters):
        cluster["center"] = centers[number]
        for index in _strongest_features(matrix, strengths[number]):
            place, category = matrix.features[index]
            trait = {
                "column": data.table.names[matrix.columns[place]],
                "category": category,
                "mean": centers[number][index],
                "overall_mean": overall[index],
                "deviations": float(deviations[number, index]),
            }
            cluster["traits"].append(trait)


def _standard_deviations(matrix: FeatureMatrix, mean: HostArray) -> HostArray:
    """Return each feature's standard deviation, or infinity if it is constant."""
    first_row = matrix[:1, :]
    squares = np.zeros(len(mean))
    varies = np.zeros(len(mean), bool)
    for block in matrix.blocks():
        squares += np.square(block - mean).sum(axis=0)
        varies |= (block != first_row).any(axis=0)
    return np.where(varies & (squares > 0), np.sqrt(squares / matrix.n), np.inf)


def _strongest_features(matrix: FeatureMatrix, strengths: HostArray) -> list[int]:
    """Return the features that stand out most, with no two from one column."""
    best_of_column: dict[int, int] = {}
    for index in np.argsort(-strengths, kind="stable").tolist():
        if strengths[index] < _MIN_DEVIATIONS or len(best_of_column) == _MAX_TRAITS:
            break
        best_of_column.setdefault(matrix.features[index].place, index)
    return list(best_of_column.values())


def _in_table_units(matrix: FeatureMatrix, features: HostArray) -> HostArray:
    """Undo any scaling."""
    offset = matrix.preparation.offset
    spread = matrix.preparation.spread
    if offset is None or spread is None:
        return features
    places = [feature.place for feature in matrix.features]
    return features * np.take(spread, places) + np.take(offset, places)
