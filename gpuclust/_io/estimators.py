"""Which estimators can be saved, and what all their states share.

To add an estimator, write its pair of functions, list it in ``SAVED``, and document its fields.
A new parameter needs nothing: it is saved by name, and takes its default in an older file. A new
field needs no new version if it is read with ``Record.has``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust._estimators.agglomerative import AgglomerativeClustering
from gpuclust._estimators.birch import Birch
from gpuclust._estimators.finch import FINCH
from gpuclust._estimators.hdbscan import HDBSCAN
from gpuclust._estimators.incremental import Incremental
from gpuclust._estimators.streaming_finch import StreamingFINCH
from gpuclust._estimators.streaming_hac import StreamingHAC
from gpuclust._io.batch_states import (
    agglomerative_state,
    finch_state,
    hdbscan_state,
    restore_agglomerative,
    restore_finch,
    restore_hdbscan,
)
from gpuclust._io.record import Record, State
from gpuclust._io.shared_states import usable_device
from gpuclust._io.streaming_finch_states import restore_streaming_finch, streaming_finch_state
from gpuclust._io.summary_states import restore_summary, summary_state


class Saved(NamedTuple):
    """How an estimator is saved."""

    estimator: type
    state: Callable[[Any], State]  # of a fitted model
    restore: Callable[[Any, Record], None]  # into a model that has its parameters and columns


#: By the name in the file.
SAVED = {
    "AgglomerativeClustering": Saved(
        AgglomerativeClustering, agglomerative_state, restore_agglomerative
    ),
    "Birch": Saved(Birch, summary_state, partial(restore_summary, kinds=("tree", "batch"))),
    "FINCH": Saved(FINCH, finch_state, restore_finch),
    "HDBSCAN": Saved(HDBSCAN, hdbscan_state, restore_hdbscan),
    "StreamingFINCH": Saved(StreamingFINCH, streaming_finch_state, restore_streaming_finch),
    "StreamingHAC": Saved(StreamingHAC, summary_state, partial(restore_summary, kinds=("window",))),
}


def contents_of(model: Any) -> State:
    """Return a model's name, parameters and state. The state is None if it is not fitted."""
    name = next((name for name, saved in SAVED.items() if type(model) is saved.estimator), None)
    if name is None:
        raise TypeError(f"Only gpuclust's estimators can be saved, not {type(model).__name__}.")
    state = None
    if hasattr(model, "n_features_in_"):
        state = {
            "n_features": model.n_features_in_,
            "feature_names": getattr(model, "feature_names_in_", None),
            "device": model.device_,
        }
        if isinstance(model, Incremental):
            state["fixed_params"] = model._fixed_params
        state |= SAVED[name].state(model)
    return {"estimator": name, "parameters": model.get_params(deep=False), "state": state}


def model_of(contents: State) -> Any:
    """Return the model that some contents describe, if they are sound."""
    file = Record(contents, "model")
    how = SAVED[file.text("estimator", SAVED)]
    model = how.estimator(**file.record("parameters").fields)
    model.device = usable_device(model.device)
    if not file.has("state"):
        return model
    saved = file.record("state")
    model.n_features_in_ = saved.integer("n_features", 1)
    if saved.has("feature_names"):
        model.feature_names_in_ = np.array(
            saved.texts("feature_names", model.n_features_in_), object
        )
    model.device_ = saved.text("device")
    if isinstance(model, Incremental):
        fixed = saved.record("fixed_params").fields
        names = model._fixed_by_first_rows
        model._fixed_params = {name: fixed.get(name, getattr(model, name)) for name in names}
    how.restore(model, saved)
    return model
