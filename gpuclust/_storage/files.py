"""``save`` and ``load``."""

import json
import os
import zipfile
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from gpuclust._api.hierarchy import as_tree
from gpuclust._backends.memory import require
from gpuclust._estimators.agglomerative import AgglomerativeClustering
from gpuclust._estimators.birch import Birch
from gpuclust._estimators.finch import FINCH
from gpuclust._estimators.preparation import Preparation
from gpuclust._estimators.streaming_finch import StreamingFINCH
from gpuclust._estimators.streaming_hac import StreamingHAC
from gpuclust._estimators.summarising import Latest, Summarising
from gpuclust._storage.atomic import replacing
from gpuclust._storage.records import Unstorable, decoded_fields, encoded
from gpuclust._typing import HostArray

VERSION = 1
_ESTIMATORS = {
    kind.__name__: kind
    for kind in (AgglomerativeClustering, Birch, FINCH, StreamingFINCH, StreamingHAC)
}
Path = str | os.PathLike[str]


def save(model: Any, path: Path) -> None:
    """Save an estimator, fitted or not, as arrays and JSON. The file is replaced atomically.

    Raises
    ------
    TypeError
        If a parameter is not data, such as a function or another estimator.
    """
    if isinstance(model, Pipeline) and len(model) == 2 and isinstance(model[0], Preparation):
        write(model[1], path, {"preparation": model[0].get_params()})
    else:
        write(model, path, {})


def load(path: Path) -> Any:
    """Return a saved estimator, with NumPy arrays wherever it was fitted.

    If the ``gpuclust`` command filled gaps or scaled columns for it, the result is a
    scikit-learn pipeline that does the same first.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or is from a newer release.
    """
    model, notes = read(path)
    preparation = Preparation(**notes.get("preparation", {}))
    if preparation.fill is None and preparation.spread is None:
        return model
    return Pipeline([("prepare", preparation), ("cluster", model)])


def write(model: Any, path: Path, notes: dict[str, Any]) -> None:
    """Save an estimator with notes that are JSON already."""
    if type(model) not in _ESTIMATORS.values():
        raise TypeError(f"Only gpuclust's estimators can be saved, not {type(model).__name__}.")
    if getattr(model, "_chunks", None) is not None:
        raise TypeError("This FINCH cannot be saved: its rows are in Dask. Store its labels_.")
    parameters = model.get_params(deep=False)
    state = {name: value for name, value in vars(model).items() if name not in parameters}
    if isinstance(model, Summarising) and "_latest" in state:
        state["_latest"] = Latest(nearest=model._settled().nearest)
    state = {name: value for name, value in state.items() if "sklearn" not in name}
    arrays: list[HostArray] = []
    header = {"format": "gpuclust", "version": VERSION, "estimator": type(model).__name__}
    header |= {"parameters": _each(parameters, arrays), "state": _each(state, arrays)}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("model.json", json.dumps(header | {"notes": notes}, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _each(values: dict[str, Any], arrays: list[HostArray]) -> dict[str, Any]:
    stored = {}
    for name, value in values.items():
        try:
            stored[name] = encoded(value, arrays)
        except Unstorable as kind:
            raise TypeError(f"{name} cannot be saved: it holds a {kind}, not data.") from None
    return stored


def read(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return a saved estimator and its notes."""
    with open(path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        require(2 * size, None, f"Loading {os.fspath(path)}")
        try:
            with zipfile.ZipFile(stream) as archive:
                if sum(member.file_size for member in archive.infolist()) > size:
                    raise ValueError("it claims to hold more than its size")
                header = json.loads(archive.read("model.json"))
                if header["format"] != "gpuclust":
                    raise ValueError("it has another format")
                if header["version"] <= VERSION:
                    return _rebuilt(header, archive), dict(header["notes"])
        except Exception as error:  # Damage shows in ways that cannot be listed.
            message = f"{os.fspath(path)} is damaged, or is not a gpuclust model ({error})."
            raise ValueError(message) from error
    raise ValueError(
        f"{os.fspath(path)} has format version {header['version']}, from a newer gpuclust. This "
        f"one reads up to version {VERSION}: upgrade it."
    )


def _rebuilt(header: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    arrays = []
    for number in range(len(archive.infolist()) - 1):
        with archive.open(f"{number}.npy") as member:
            arrays.append(np.lib.format.read_array(member, allow_pickle=False))
            member.read()  # The checksum is tested at the end.
    columns = header["state"].get("n_features_in_", 0)
    model: Any = _ESTIMATORS[header["estimator"]](**decoded_fields(header["parameters"], arrays, 0))
    vars(model).update(decoded_fields(header["state"], arrays, columns))
    if "linkage_matrix_" in vars(model):
        as_tree(model.linkage_matrix_)
    return model
