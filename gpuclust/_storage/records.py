"""Turn a model's state into JSON and arrays, and back. Only the types listed here are built."""

import dataclasses
import math
from typing import Any, NamedTuple

import array_api_compat
import numpy as np
import scipy.sparse

from gpuclust._algorithms import finch
from gpuclust._algorithms.following.hierarchy import Hierarchy, Snapshot
from gpuclust._algorithms.summaries import batch, cftree, reading, refining, scaling, stream
from gpuclust._algorithms.summaries.tree import TreeSummary
from gpuclust._algorithms.summaries.window import Window
from gpuclust._api.inputs import as_array
from gpuclust._backends.devices import Home, cuda_problem
from gpuclust._backends.transfer import to_host
from gpuclust._estimators import base, streaming_finch, summarising
from gpuclust._model.clusters import Clusters
from gpuclust._model.metrics import Metric
from gpuclust._storage.checks import check
from gpuclust._typing import HostArray


class _Graph(NamedTuple):
    values: HostArray
    rows: HostArray
    columns: HostArray
    shape: tuple[int, int]


#: These names, and the types' field names, are part of the format.
RECORDS: dict[str, Any] = {
    "batch": batch.BatchSummary,
    "calibration": scaling.Calibration,
    "cf_tree": cftree.CFTree,
    "clusters": Clusters,
    "finch_results": streaming_finch.Results,
    "graph": _Graph,
    "hierarchy": Snapshot,
    "home": Home,
    "latest": summarising.Latest,
    "level": finch.Level,
    "limits": cftree.Limits,
    "lineage": reading.Lineage,
    "metric": Metric,
    "named": streaming_finch.Named,
    "plan": reading.Plan,
    "refined": refining.Refined,
    "results": summarising.Results,
    "rows": base.FittedRows,
    "scaling": scaling.Scaling,
    "stream": stream.Stream,
    "tree": TreeSummary,
    "window": Window,
}
_NAMES = {kind: name for name, kind in RECORDS.items()}


class Unstorable(TypeError):
    """A value that is not data."""


def encoded(value: Any, arrays: list[HostArray]) -> Any:
    """Return a value as JSON, adding its arrays to the list."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Hierarchy):
        value = value.snapshot()
    elif isinstance(value, Home):
        value = Home()
    elif scipy.sparse.issparse(value):
        graph = value.tocoo()
        value = _Graph(graph.data, graph.row, graph.col, graph.shape)
    if type(value) in _NAMES:
        fields = {name: encoded(part, arrays) for name, part in _fields(value).items()}
        return {"record": _NAMES[type(value)], "fields": fields}
    if isinstance(value, list | tuple):
        parts = [encoded(part, arrays) for part in value]
        return parts if isinstance(value, list) else {"tuple": parts}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"strings": [str(name) for name in value]}
    if array_api_compat.is_array_api_obj(value) and not array_api_compat.is_dask_array(value):
        arrays.append(np.ascontiguousarray(to_host(as_array(value))))
        return {"array": len(arrays) - 1}
    raise Unstorable(type(value).__name__)


def _fields(record: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(record):
        return dict(record._asdict())
    fields = dataclasses.fields(record)  # Those that equality ignores are caches.
    return {field.name: getattr(record, field.name) for field in fields if field.compare}


def decoded(value: Any, arrays: list[HostArray], columns: int) -> Any:
    """Return what ``encoded`` was given, on the host. Rows must have so many columns."""
    if isinstance(value, list):
        return [decoded(part, arrays, columns) for part in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "float" in value:
        return float(value["float"])
    if "strings" in value:
        return np.array(value["strings"], object)
    if "tuple" in value:
        return tuple(decoded(value["tuple"], arrays, columns))
    record = RECORDS[value["record"]](**decoded_fields(value["fields"], arrays, columns))
    check(record, columns)
    if isinstance(record, _Graph):
        return scipy.sparse.coo_array((record.values, record[1:3]), shape=record.shape)
    return Hierarchy.restored(record) if isinstance(record, Snapshot) else record


def decoded_fields(fields: dict[str, Any], arrays: list[HostArray], columns: int) -> dict[str, Any]:
    """Decode each value. A model that asked for a GPU does without, where there is none."""
    values = {name: decoded(value, arrays, columns) for name, value in fields.items()}
    if values.get("device") == "cuda" and cuda_problem():
        values["device"] = "auto"
    return values
