"""Choose how to read an input."""

from typing import TYPE_CHECKING, Any, TypeAlias

from gpuclust._validation.blocks import Blocks
from gpuclust._validation.inputs import is_dask

if TYPE_CHECKING:
    from gpuclust._dask.chunks import Chunks

Source: TypeAlias = "Blocks | Chunks"


def source_of(X: Any, sample_weight: Any = None) -> Source:
    """Return the rows as blocks to read here, or as chunks for Dask's workers."""
    if not is_dask(X):
        return Blocks(X, sample_weight)
    from gpuclust._dask.chunks import Chunks

    return Chunks(X, sample_weight)
