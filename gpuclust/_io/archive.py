"""Write and read nested plain values as ``model.json``, with each array in a member of its own."""

import json
import math
import zipfile
from typing import Any, BinaryIO
from urllib.parse import quote

import array_api_compat
import numpy as np
import scipy.sparse

from gpuclust._backends.transfer import to_host
from gpuclust._typing import HostArray
from gpuclust._validation.inputs import as_array

HEADER = "model.json"


def members_of(contents: dict[str, Any]) -> tuple[str, dict[str, HostArray]]:
    """Return the JSON, and the arrays by member name. Raises TypeError for what is not data."""
    arrays: dict[str, HostArray] = {}
    return json.dumps(_encoded(contents, (), arrays), indent=1), arrays


def write_members(stream: BinaryIO, header: str, arrays: dict[str, HostArray]) -> None:
    """Write a zip file with no compression."""
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(HEADER, header)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_array(archive: zipfile.ZipFile, name: str) -> HostArray:
    """Return the array in a member."""
    with archive.open(name) as member:
        array: HostArray = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # The checksum is tested at the end.
    return array


def _encoded(value: Any, path: tuple[str, ...], arrays: dict[str, HostArray]) -> Any:
    """Return a value as JSON, and add its arrays under names made from the keys above them."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        fields = {key: _encoded(part, (*path, key), arrays) for key, part in value.items()}
        return {"$dict": fields} if any(key.startswith("$") for key in fields) else fields
    if isinstance(value, list | tuple):
        parts = [_encoded(part, (*path, str(i)), arrays) for i, part in enumerate(value)]
        return parts if isinstance(value, list) else {"$tuple": parts}
    if scipy.sparse.issparse(value):
        coo = value.tocoo()
        fields = {"values": coo.data, "rows": coo.row, "columns": coo.col, "shape": list(coo.shape)}
        return {"$sparse": _encoded(fields, path, arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return _encoded(value.tolist(), path, arrays)
    if array_api_compat.is_array_api_obj(value) and not array_api_compat.is_dask_array(value):
        name = "/".join(quote(key, safe="") for key in path) + ".npy"
        arrays[name] = np.ascontiguousarray(to_host(as_array(value)))
        return {"$array": name}
    raise TypeError(f"{path[-1]} cannot be saved: it holds a {type(value).__name__}, not data.")


def decoded(value: Any, archive: zipfile.ZipFile) -> Any:
    """Return the value that some JSON stands for, with its arrays on the host."""
    match value:
        case {"$array": name}:
            return read_array(archive, name)
        case {"$float": text}:
            return float(text)
        case {"$tuple": parts}:
            return tuple(decoded(parts, archive))
        case {"$sparse": fields}:
            return sparse_matrix(decoded(fields, archive))
        case {"$dict": fields} | (dict() as fields):
            return {key: decoded(part, archive) for key, part in fields.items()}
        case list():
            return [decoded(part, archive) for part in value]
    return value


def sparse_matrix(fields: dict[str, Any]) -> Any:
    """Return a matrix from its entries and their coordinates."""
    coordinates = fields["rows"], fields["columns"]
    return scipy.sparse.coo_array((fields["values"], coordinates), shape=tuple(fields["shape"]))
