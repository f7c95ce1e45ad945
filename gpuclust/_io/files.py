"""``save`` and ``load``."""

import json
import os
import zipfile
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from gpuclust._backends.memory import require
from gpuclust._estimators.preparation import Preparation
from gpuclust._io import format1
from gpuclust._io.archive import HEADER, decoded, members_of, write_members
from gpuclust._io.atomic import replacing
from gpuclust._io.estimators import contents_of, model_of
from gpuclust._io.record import State

VERSION = 2
#: The parameters of a preparation that say how a table is read, and change no value.
_READING_ONLY = {"columns", "missing"}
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
    given = {name for name, value in preparation.get_params().items() if value is not None}
    if given <= _READING_ONLY:
        return model
    return Pipeline([("prepare", preparation), ("cluster", model)])


def write(model: Any, path: Path, notes: dict[str, Any]) -> None:
    """Save an estimator with notes, which may be any plain values."""
    contents = {"format": "gpuclust", "version": VERSION, **contents_of(model), "notes": notes}
    header, arrays = members_of(contents)
    with replacing(path) as stream:
        write_members(stream, header, arrays)


def read(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return a saved estimator and its notes."""
    with open(path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        require(2 * size, None, f"Loading {os.fspath(path)}")
        try:
            with zipfile.ZipFile(stream) as archive:
                if sum(member.file_size for member in archive.infolist()) > size:
                    raise ValueError("it claims to hold more than its size")
                header = json.loads(archive.read(HEADER))
                if header["format"] != "gpuclust":
                    raise ValueError("it has another format")
                if header["version"] <= VERSION:
                    return _model_and_notes(header, archive)
        except Exception as error:  # Damage shows in ways that cannot be listed.
            message = f"{os.fspath(path)} is damaged, or is not a gpuclust model ({error})."
            raise ValueError(message) from error
    raise ValueError(
        f"{os.fspath(path)} has format version {header['version']}, from a newer gpuclust. This "
        f"one reads up to version {VERSION}: upgrade it."
    )


def _model_and_notes(header: State, archive: zipfile.ZipFile) -> tuple[Any, dict[str, Any]]:
    if header["version"] == 1:
        contents = format1.migrated(header, archive)
    else:
        contents = decoded(header, archive)
    model = model_of(contents)
    notes = dict(contents["notes"])
    _check_preparation(Preparation(**notes.get("preparation", {})))
    return model, notes


def _check_preparation(preparation: Preparation) -> None:
    vectors = (preparation.fill, preparation.offset, preparation.spread)
    given = [values for values in vectors if values is not None]
    if len({len(values) for values in given}) > 1 or not np.isfinite(given).all():
        raise ValueError("its preparation does not have a number for each column")
    if preparation.spread and (preparation.offset is None or min(preparation.spread) <= 0):
        raise ValueError("its preparation's scaling is impossible")
