"""Type names shared by every layer."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

#: An array of any library that follows the Array API standard. The standard ships no type.
Array: TypeAlias = Any
#: A NumPy array, as the compiled host kernels take.
HostArray: TypeAlias = NDArray[Any]
#: A scalar, an array or a vector register: whatever a shared formula is applied to.
Operand: TypeAlias = Any
Device: TypeAlias = Literal["auto", "cpu", "cuda"]
