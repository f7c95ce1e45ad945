"""The migration from format 1 to the contents of format 2.

Format 1 held each model's attributes as they lay in memory. Its arrays are the members ``0.npy``,
``1.npy`` and so on, and its objects are ``{"record": kind, "fields": {...}}``. Every name and
number here belongs to one of the two formats, so none changes with the rest of the package. The
result is checked as any other file is.
"""

import math
import zipfile
from typing import Any

import numpy as np

from gpuclust._io.archive import read_array, sparse_matrix
from gpuclust._io.record import State
from gpuclust._typing import HostArray

_LANES = 16  # entries in a vector of the CF-tree
_NO_CAP = 2**62


def migrated(header: State, archive: zipfile.ZipFile) -> State:
    """Return what a file of format 1 would hold in format 2."""
    name = header["estimator"]
    parameters = {key: _decoded(value, archive) for key, value in header["parameters"].items()}
    old = {key: _decoded(value, archive) for key, value in header["state"].items()}
    state = None
    if "device_" in old:
        state = {
            "n_features": old["n_features_in_"],
            "feature_names": old.get("feature_names_in_"),
            "device": old["device_"],
        }
        state |= _MIGRATIONS[name](old)
    notes = _notes(header["notes"])
    columns = notes.get("columns", {})
    preparation = notes.get("preparation", {})
    if (
        state
        and columns.get("header")
        and not (preparation.get("fill") or preparation.get("spread"))
    ):
        state["feature_names"] = columns["names"]  # so that a table's columns are checked by name
    return {"estimator": name, "parameters": parameters, "state": state, "notes": notes}


def _decoded(value: Any, archive: zipfile.ZipFile) -> Any:
    """Return plain values. A record becomes its fields, with its ``kind`` beside them."""
    match value:
        case list():
            return [_decoded(part, archive) for part in value]
        case {"array": number}:
            return read_array(archive, f"{number}.npy")
        case {"float": text}:
            return float(text)
        case {"strings": strings}:
            return strings
        case {"tuple": parts}:
            return tuple(_decoded(parts, archive))
        case {"record": kind, "fields": fields}:
            fields = {key: _decoded(part, archive) for key, part in fields.items()}
            return sparse_matrix(fields) if kind == "graph" else fields | {"kind": kind}
    return value


def _notes(notes: State) -> State:
    """Tell the command's preparation the names of its columns, if the table had a header."""
    columns = notes.get("columns", {})
    if "preparation" not in notes or not columns.get("header"):
        return notes
    return notes | {"preparation": notes["preparation"] | {"columns": columns["names"]}}


def _agglomerative(old: State) -> State:
    return {
        "rows": old["_fitted"]["rows"],
        "metric": _metric(old["_fitted"]["metric"]),
        "linkage_matrix": old["linkage_matrix_"],
        "labels": old["labels_"],
        "n_connected_components": old["n_connected_components_"],
    }


def _finch(old: State) -> State:
    recall = old["neighbor_recall_"]
    return {
        "rows": old["_fitted"]["rows"],
        "metric": _metric(old["_fitted"]["metric"]),
        "levels": [
            {"labels": level["labels"], "clusters": _clusters(level["clusters"])}
            for level in old["_levels"]
        ],
        "labels": old["labels_"],
        "neighbor_recall": None if math.isnan(recall) else recall,
    }


def _streaming_finch(old: State) -> State:
    """Format 1 has no links, so they are searched for on loading."""
    hierarchy = old["_hierarchy"]
    named = old["_results"]["named"]
    return {
        "fixed_params": {"representative": hierarchy["representative"]},
        "rows": hierarchy["rows"],
        "row_ids": hierarchy["row_ids"],
        "metric": _metric(hierarchy["metric"]),
        "representative": hierarchy["representative"],
        "levels": [{"cluster_ids": ids} for ids in hierarchy["names"]],
        "n_rows_seen": hierarchy["seen"],
        "n_ids_issued": hierarchy["issued"],
        "n_clusters": old["_results"]["n_clusters"],
        "lineage": named and {"row_ids": named["row_ids"], "cluster_ids": named["ids"]},
    }


def _summarising(old: State) -> State:
    results = old["_results"]
    plan = results["plan"]
    state = {
        "fixed_params": {"half_life": old["_stream"]["half_life"]},
        "stream": _stream(old["_stream"]),
        "global_params": {
            "n_clusters": plan["n_clusters"],
            "linkage": plan["linkage"],
            "metric": _metric(plan["metric"]),
            "kmeans_seed": plan["kmeans_seed"],
            "device": plan["device"],
        },
        "nearest_subclusters": old["_latest"]["nearest"],
    }
    if lineage := results["lineage"]:
        state["lineage"] = {
            "subclusters": _clusters(lineage["subclusters"]),
            "subcluster_ids": lineage["ids"],
            "n_rows_seen": lineage["seen"],
            "n_ids_issued": lineage["issued"],
            "cluster_ids": results["ids"],
        }
    if refined := results["refined"]:
        state["refined"] = {
            "centers": refined["centres"],
            "clusters": _clusters(refined["clusters"]),
            "labels": refined["labels"],
        }
    return state


def _stream(old: State) -> State:
    state = {
        "summary": _summary(old["summary"]),
        "n_rows": old["seen"],
        "half_life": old["half_life"],
        "total_weight": old["mass"],
        "n_rows_since_ageing": old["lag"],
        "scaling": old["scaling"],
        "to_learn": old["calibration"],
    }
    if batches := old["waiting"]:
        weights = [np.ones(len(rows)) if weight is None else weight for rows, weight in batches]
        weighted = any(weight is not None for _, weight in batches)
        state["backlog"] = {
            "rows": np.concatenate([rows for rows, _ in batches]),
            "weight": np.concatenate(weights) if weighted else None,
        }
    return state


def _summary(old: State) -> State:
    if old["kind"] == "window":
        return {
            "kind": "window",
            "subclusters": _clusters(old["held"], old["count"]),
            "linkage": old["linkage"],
            "min_window": old["least"],
            "max_window": old["most"],
        }
    limits = old["limits"]
    capped = limits["cap"] < _NO_CAP
    state = {
        "kind": old["kind"],
        "threshold": limits["threshold"],
        "ward_threshold": limits["price"],
        "branching_factor": limits["branching"],
        "max_subclusters": limits["cap"] if capped else None,
        "min_subclusters": limits["fewest"] if capped else None,
    }
    if old["kind"] == "batch":
        return state | {"subclusters": _clusters(old["held"]), "block_rows": old["block"]}
    return state | _cf_tree(old["tree"])


def _cf_tree(old: State) -> State:
    """Take a tree out of its padded nodes, whose means were stored in vectors of 16 entries."""
    n_nodes, n_subclusters, root, height = old["counters"].tolist()
    size, following = old["size"], old["following"]
    width = old["child"].shape[1]
    child = old["child"].ravel()
    if not 0 <= height < n_nodes <= len(size):
        raise ValueError("its CF-tree's counters are inconsistent")

    def slots_of(nodes: HostArray) -> Any:
        if len(nodes) > n_nodes:
            raise ValueError("its CF-tree is not a tree")
        which, place = np.nonzero(np.arange(width) < size[nodes, None])
        return nodes[which] * width + place

    inner_layers = []
    nodes = np.array([root])
    for _ in range(height):
        inner_layers.append(nodes)
        nodes = child[slots_of(nodes)]
    leaves = [0]
    while following[leaves[-1]] >= 0 and len(leaves) <= n_nodes:
        leaves.append(following[leaves[-1]])

    below = np.array(leaves)
    layers = [{"sizes": size[below], "children": child[slots_of(below)]}]
    for nodes in reversed(inner_layers):
        position = np.full(n_nodes, -1)
        position[below] = np.arange(len(below))
        slots = slots_of(nodes)
        layers.append(
            {
                "sizes": size[nodes],
                "children": position[child[slots]],
                "weight": old["mass"].ravel()[slots],
                "mean": old["centres"][slots // _LANES, :, slots % _LANES],
            }
        )
        below = nodes
    return {"subclusters": _clusters(old["subclusters"], n_subclusters), "layers": layers}


def _clusters(old: State, count: int | None = None) -> State:
    """Return the first ``count`` clusters. Any others were only room for more."""
    return {name: old[name][:count] for name in ("weight", "mean", "residual", "sse")}


def _metric(old: State) -> State:
    return {
        "name": old["name"],
        "p": old["power"],
        "origin": old["origin"],
        "whitener": old["whitener"],
    }


_MIGRATIONS = {
    "AgglomerativeClustering": _agglomerative,
    "Birch": _summarising,
    "FINCH": _finch,
    "StreamingFINCH": _streaming_finch,
    "StreamingHAC": _summarising,
}
