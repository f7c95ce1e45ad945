"""Run the CUDA backend on NumPy arrays, with its kernels in Triton's interpreter."""

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from gpuclust._backends.cuda import launch


def pointer(array):
    assert array.flags.c_contiguous
    assert array.ctypes.data % 16 == 0
    kind = tl.str_to_ty(launch.signature((array,))[0], None)
    return tl.tensor(interpreter.TensorHandle(np.array([array.ctypes.data], np.uint64), kind), kind)


def interpret(build, grid, *arguments):
    values = [value if isinstance(value, int) else pointer(value) for value in arguments]
    with np.errstate(all="ignore"):
        build.kernel[grid](*values, **dict(build.constants))
