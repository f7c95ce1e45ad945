"""Take values from a saved state, each with its type and range: compiled code trusts them."""

import math
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from gpuclust._core.clusters import LARGEST
from gpuclust._typing import HostArray

State: TypeAlias = dict[str, Any]
#: An extent of None is free.
Shape: TypeAlias = tuple[int | None, ...]

#: A metric's transform can take rows somewhat past the limit on input.
LARGEST_COORDINATE = LARGEST**1.2
LARGEST_INTEGER = 2**62


class Record:
    """A dictionary from a file. Each getter returns a sound value, or names the field at fault."""

    def __init__(self, fields: Any, path: str) -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"{path} is not a record")
        self.fields: State = fields
        self.path = path

    def require(self, holds: Any, name: str, fault: str) -> None:
        """Refuse a field unless something holds."""
        if not holds:
            raise ValueError(f"{self.path}.{name} {fault}")

    def has(self, name: str) -> bool:
        """Say whether an optional field is there, and is not null."""
        return self.fields.get(name) is not None

    def record(self, name: str) -> "Record":
        """Return a nested record."""
        return Record(self.fields.get(name), f"{self.path}.{name}")

    def records(self, name: str) -> list["Record"]:
        """Return a list of records."""
        parts = self._of_type(name, list)
        return [Record(part, f"{self.path}.{name}[{i}]") for i, part in enumerate(parts)]

    def flag(self, name: str) -> bool:
        """Return true or false."""
        return bool(self._of_type(name, bool))

    def text(self, name: str, options: Collection[str | None] | None = None) -> str:
        """Return a string, which may have to be one of some options."""
        value: str = self._of_type(name, str)
        self.require(options is None or value in options, name, f"cannot be {value!r}")
        return value

    def texts(self, name: str, count: int) -> list[str]:
        """Return so many strings."""
        values: list[str] = self._of_type(name, list)
        sound = len(values) == count and all(isinstance(value, str) for value in values)
        self.require(sound, name, f"is not {count} strings")
        return values

    def integer(self, name: str, low: int = 0, high: int = LARGEST_INTEGER) -> int:
        """Return a whole number from ``low`` to ``high``."""
        value: int = self._of_type(name, int)
        self.require(low <= value <= high, name, f"is {value}, not from {low} to {high}")
        return value

    def number(self, name: str, low: float = 0.0, high: float = math.inf) -> float:
        """Return a number from ``low`` to ``high``."""
        value = float(self._of_type(name, int, float))
        self.require(low <= value <= high, name, f"is {value:g}, not from {low:g} to {high:g}")
        return value

    def integers(
        self, name: str, shape: Shape, low: int = 0, high: int = LARGEST_INTEGER
    ) -> HostArray:
        """Return an int64 array whose values are from ``low`` to ``high``."""
        return self._array(name, np.int64, shape, low, high)

    def floats(
        self,
        name: str,
        shape: Shape,
        low: float = -LARGEST_COORDINATE,
        high: float = LARGEST_COORDINATE,
    ) -> HostArray:
        """Return a float64 array whose values are from ``low`` to ``high``."""
        return self._array(name, np.float64, shape, low, high)

    def _of_type(self, name: str, *types: type) -> Any:
        value = self.fields.get(name)
        self.require(type(value) in types, name, f"is missing, or is no {types[-1].__name__}")
        return value

    def _array(self, name: str, dtype: type, shape: Shape, low: float, high: float) -> HostArray:
        array = self._of_type(name, np.ndarray)
        self.require(array.dtype.kind == np.dtype(dtype).kind, name, f"holds {array.dtype}")
        fits = array.ndim == len(shape) and all(
            wanted in (None, extent) for wanted, extent in zip(shape, array.shape, strict=True)
        )
        self.require(fits, name, f"has shape {array.shape}, not {shape}")
        within = array.size == 0 or (low <= array.min() and array.max() <= high)
        self.require(within, name, f"has a value that is not from {low:g} to {high:g}")
        return np.ascontiguousarray(array, dtype)
