"""Short routes for a few NumPy rows, beside whose work reading in blocks would be slow.

Each function returns None unless its case is plain, and the general route then does the job, or
says what is wrong. Both routes give the same results.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._core.clusters import LARGEST
from gpuclust._estimators.summary_results import LastBatch, SummaryResults
from gpuclust._native.few_rows import nearest_centres
from gpuclust._streaming.refresh import last_refresh
from gpuclust._typing import HostArray

if TYPE_CHECKING:
    from gpuclust._estimators.summarising import Summarising

_FEW = 4  # rows


def labels(model: "Summarising", X: Any) -> HostArray | None:
    """Return what ``predict`` does."""
    rows = _plain_rows(model, X)
    if rows is None or model._results.refined is not None:
        return None
    return model._results.clustering.labels.take(_nearest(model._results, rows)[0])


def scores(model: "Summarising", X: Any) -> HostArray | None:
    """Return what ``score_samples`` does."""
    rows = _plain_rows(model, X)
    if rows is None or model._results.params.metric.name != "euclidean":
        return None
    distances: HostArray = np.sqrt(_nearest(model._results, rows)[1])
    return 0.0 - distances


def results_after(model: "Summarising", X: Any) -> SummaryResults | None:
    """Return the results after ``partial_fit``, if the rows bring no refresh."""
    if model.refresh_every is None or (rows := _plain_rows(model, X)) is None:
        return None
    last = model._results
    if last.accepted_params != model._update_params or last.params.metric.restricts_values:
        return None
    n_rows = last.stream.n_rows
    if last_refresh(n_rows + len(rows), model.refresh_every) > n_rows:
        return None
    results = last.continued(last.origin, last.stream.extended(rows, None))
    results.accepted_params = last.accepted_params
    if model.compute_labels:
        results.last_batch = LastBatch(rows)
    return results


def _plain_rows(model: "Summarising", X: Any) -> HostArray | None:
    """Return a float64 copy of a few sound rows, for a fitted model that is on the host."""
    state = vars(model)
    if type(X) is not np.ndarray or "_results" not in state or "feature_names_in_" in state:
        return None
    if X.shape[1:] != (model.n_features_in_,) or not 0 < len(X) <= _FEW:
        return None
    on_host = model.device in ("auto", "cpu") and model.device_ == "cpu"
    if not on_host or model._results.origin.sample is not None or X.dtype.kind not in "biuf":
        return None
    rows = X.astype(np.float64, order="C")
    return rows if backend_of(rows).largest_magnitude(rows) <= LARGEST else None


def _nearest(results: SummaryResults, rows: HostArray) -> tuple[HostArray, HostArray]:
    clustering = results.clustering
    if scaling := clustering.stream.scaling:
        rows = scaling.applied(rows)
    return nearest_centres(rows, clustering.transposed_centres)
