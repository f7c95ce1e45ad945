"""Save, open and apply the command's models."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust import _progress as progress
from gpuclust._cli.features import FeatureMatrix
from gpuclust._cli.report import SHOW_PROGRESS
from gpuclust._estimators.preparation import Preparation
from gpuclust._estimators.summarising import Summarising
from gpuclust._io.files import read, write
from gpuclust._typing import Device, HostArray
from gpuclust._validation.inputs import RowError


def save_model(model: Any, path: str, notes: dict[str, Any]) -> None:
    """Save a model with its recipe."""
    model = copy.copy(model).set_params(verbose=False)
    preparation = Preparation(**notes.get("preparation", {}))
    saved = notes.get("columns", {})
    changes_values = preparation.fill or preparation.spread or preparation.categories
    if saved.get("header") and not changes_values:
        # ``load`` will give the bare estimator, which must then check a DataFrame's columns itself.
        model.feature_names_in_ = np.array(saved["names"], object)
    write(model, path, notes)


def open_model(path: str, device: Device) -> tuple[Any, dict[str, Any]]:
    """Return a saved model that takes plain rows, and its notes."""
    model, notes = read(path)
    if not hasattr(model, "n_features_in_"):
        raise ValueError(f"The model in {path} has not been fitted.")
    if hasattr(model, "feature_names_in_"):
        notes.setdefault("columns", {"names": model.feature_names_in_.tolist(), "header": True})
        del model.feature_names_in_
    return model.set_params(device=device), notes


def fitted_labels(model: Any, matrix: FeatureMatrix) -> HostArray:
    """Return the labels of the rows that a model was fitted on. A summary does not keep them."""
    return predict_labels(model, matrix) if isinstance(model, Summarising) else model.labels_


def predict_labels(model: Any, matrix: FeatureMatrix) -> HostArray:
    """Return every row's label, in four bytes a row."""
    return _for_each_row(model.predict, matrix, np.int32, "labelling")


def nearest_distances(model: Any, matrix: FeatureMatrix) -> HostArray:
    """Return every row's distance to the nearest fitted row or subcluster."""
    scores = _for_each_row(model.score_samples, matrix, np.float64, "measuring")
    return np.abs(scores, out=scores)


def _for_each_row(
    method: Callable[[HostArray], HostArray], matrix: FeatureMatrix, dtype: type, title: str
) -> HostArray:
    results: HostArray = np.empty(matrix.n, dtype)
    start = 0
    with progress.shown(SHOW_PROGRESS, title, matrix.n, "rows"):
        for block in matrix.blocks():
            with rows_counted_from(start):
                results[start : start + len(block)] = method(block)
            start += len(block)
    return results


@contextmanager
def rows_counted_from(start: int) -> Iterator[None]:
    """Make an error about a row of one block name its row in the whole table."""
    try:
        yield
    except RowError as error:
        raise RowError(error.template, start + error.row) from None
