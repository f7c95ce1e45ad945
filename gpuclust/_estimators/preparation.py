"""The filling and scaling of columns that the command does, as a step of a pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from gpuclust._algorithms.summaries.scaling import Scaling
from gpuclust._api import inputs
from gpuclust._backends.transfer import to_host
from gpuclust._typing import HostArray


class Preparation(TransformerMixin, BaseEstimator):
    """Put ``fill`` in each column's gaps, and then take ``(X - offset) / spread``."""

    def __init__(
        self,
        fill: list[float] | None = None,
        offset: list[float] | None = None,
        spread: list[float] | None = None,
    ) -> None:
        self.fill = fill
        self.offset = offset
        self.spread = spread

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing: the values are given."""
        return self

    def transform(self, X: Any) -> HostArray:
        """Return the prepared rows."""
        rows = to_host(inputs.as_array(X))
        inputs.check_shape(rows.shape)
        if (d := len(self.fill or self.spread or rows[0])) != rows.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} features, but the model expects {d}.")
        if self.fill is not None:
            rows = np.where(np.isnan(rows), self.fill, rows)
        if self.spread is not None:
            rows = Scaling(np.array(self.offset), np.array(self.spread)).applied(rows)
        return rows

    def __sklearn_is_fitted__(self) -> bool:
        return True
