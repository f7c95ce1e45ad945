"""What a saved model answers, and goes on to answer as its stream carries on.

Beside each ``N/name.gpuclust`` lies ``N/name.npz``: these answers, from the release that wrote it.
"""

import numpy as np

X = np.column_stack([np.arange(60) * 37 % 101, np.arange(60) ** 2 % 53, np.arange(60) % 7 + 1]) / 8
#: Enough rows to split nodes, condense, age, and finish the block that a scale is learnt from.
LATER = (np.arange(4200)[:, None] ** 2 * [7919, 104729, 1299709] % [10007, 5003, 701] + 1) / 800
ATTRIBUTES = """
    labels_ n_clusters_ n_features_in_ feature_names_in_ n_samples_seen_ cluster_ids_
    cluster_centers_ subcluster_centers_ subcluster_labels_ linkage_matrix_ threshold_ offset_
    scale_ children_ distances_ n_leaves_ n_connected_components_ partitions_ level_sizes_
    neighbor_recall_ row_ids_ device_
""".split()


def readings(model):
    """Return every fitted attribute, as arrays."""
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    if "feature_names_in_" in found:
        found["feature_names_in_"] = found["feature_names_in_"].tolist()
    if hasattr(model, "subcluster_features_"):
        found["count"] = model.subcluster_features_.count
        found["sse"] = model.subcluster_features_.sse
    if hasattr(model, "lookup"):
        found["lookup"] = model.lookup(model.row_ids_)
    return {name: np.asarray(value) for name, value in found.items()}


def answers(model):
    """Question a model, and feed it if it takes a stream."""
    if hasattr(model, "steps"):
        return {"predict": model.predict(X)} | readings(model[-1])

    def table(rows):
        if not hasattr(model, "feature_names_in_"):
            return rows
        import pandas as pd

        return pd.DataFrame(rows, columns=model.feature_names_in_)

    queries = np.abs(X[:, :1] - X[:40, 0]) if model.n_features_in_ == 40 else X
    found = readings(model)
    found["predict"] = model.predict(table(queries))
    found["cut"] = model.cut(2).predict(table(queries))
    if hasattr(model, "partial_fit"):
        for stage, rows in {"next": X[40:], "later": LATER}.items():
            model.partial_fit(table(rows))
            found |= {f"{stage}.{name}": value for name, value in readings(model).items()}
    return found
