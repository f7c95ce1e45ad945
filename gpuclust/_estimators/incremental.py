"""What the estimators with ``partial_fit`` share: updates that happen whole, and lazy results.

All that such a model has learnt is in one object, ``_results``. An update prepares the next one
aside, and then assigns it. An exception, Ctrl-C included, comes before that assignment or after.
"""

import copy
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, Self, TypeVar

from sklearn.exceptions import NotFittedError

from gpuclust._backends.devices import ArrayOrigin
from gpuclust._estimators.base import Clusterer
from gpuclust._typing import Array, HostArray


@dataclass(eq=False)
class LazyResults:
    """A model's state in its fields, and what is read from that in ``cached_property`` methods.

    Nothing needs invalidating, since each update makes a new object.
    """

    origin: ArrayOrigin  # of the last rows, which results go back to

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what can be worked out again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def if_computed(owner: object, name: str) -> Any:
    """Return a cached property, or None if it has not been read."""
    return vars(owner).get(name)


Results = TypeVar("Results", bound=LazyResults)


class Incremental(Clusterer, Generic[Results]):
    """A clusterer that takes its rows in batches."""

    #: The parameters that cannot change in mid-stream, and the values that the stream began with.
    _fixed_by_first_rows: ClassVar[tuple[str, ...]]
    _fixed_params: dict[str, Any]
    _results: Results
    device_: str

    @property
    def _is_started(self) -> bool:
        return "_results" in vars(self)

    @property
    def _fitted_results(self) -> Results:
        if not self._is_started:
            name = type(self).__name__
            raise NotFittedError(
                f"This {name} instance is not fitted yet. Call fit or partial_fit."
            )
        return self._results

    def _fitted_array(self, array: HostArray) -> Array:
        return self._results.origin.receive(array.copy())

    def _start(self, X: Any, results: Results, device: str) -> Self:
        """Become a model of the columns of ``X``, in one step."""
        draft = copy.copy(self)
        draft._check_columns(X, reset=True)
        draft._fixed_params = {name: getattr(self, name) for name in self._fixed_by_first_rows}
        draft._results = results
        draft.device_ = device
        self.__dict__ = draft.__dict__
        return self

    def _check_fixed_params(self) -> None:
        for name, first in self._fixed_params.items():
            if (now := getattr(self, name)) != first:
                raise ValueError(
                    f"{name} cannot change in mid-stream, from {first!r} to {now!r}. Set it back, "
                    "or call fit to start again."
                )
