"""What ``_native/simd.py`` means in NumPy. A vector is as long as the rest of its row.

So a loop over a row's vectors takes one step, which is what makes Python quick enough.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust._typing import HostArray


class Mask(int):
    """A comparison's result: a bit for each lane, and the same as an array."""

    lanes: HostArray


def _comparison(compare: np.ufunc) -> Callable[[Any, Any], Any]:
    def method(a: Any, b: Any) -> Mask:
        lanes = compare(np.asarray(a), np.asarray(b))
        mask = Mask.from_bytes(np.packbits(lanes, bitorder="little").tobytes(), "little")
        mask.lanes = lanes
        return mask

    return method


class Lanes(np.ndarray):
    """A vector."""

    __lt__ = _comparison(np.less)
    __le__ = _comparison(np.less_equal)
    __gt__ = _comparison(np.greater)


def _load(array: HostArray, index: tuple[int, ...]) -> Lanes:
    return array[index[:-1]][index[-1] :].view(Lanes)


def _store(array: HostArray, index: tuple[int, ...], value: Lanes) -> None:
    array[index[:-1]][index[-1] : index[-1] + len(value)] = value


def _select(mask: Mask, value: Any, otherwise: Any) -> Lanes:
    return np.where(mask.lanes, value, otherwise).view(Lanes)


#: Longer than any row.
WIDTH = 1 << 40
#: By their names in ``simd``. As there, an extreme is the second operand if the first is NaN.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "as_unsigned": lambda position: position,
    "first_lane": lambda mask: (mask & -mask).bit_length() - 1,
    "load": _load,
    "maximum": np.fmax,
    "minimum": np.fmin,
    "reduce_min": lambda lanes: np.asarray(lanes).min(),
    "select": _select,
    "splat": lambda value: value,
    "store": _store,
}
