"""NumPy in place of the compiled libraries under CuPy, and g++ in place of NVRTC."""

import sys
import types

import numpy as np

from tests.cupy_on_cpu.machine import machine
from tests.cupy_on_cpu.runtime import host_view

_CUDA_R_64F = 1


class _Cublas(types.ModuleType):
    CUBLAS_OP_T = 1

    def __getattr__(self, name):
        if name.startswith("CUBLAS"):
            return 0
        raise AttributeError(name)

    def create(self):
        return 1

    def destroy(self, handle):
        pass

    def gemmEx(self, _, flip_a, flip_b, m, n, k, __, *operands):
        """Set ``C = op(A) op(B)``. cuBLAS is column-major, so each view is a transpose."""
        a, _, lda, b, _, ldb, _, c, c_type, ldc = operands[:10]
        dtype = np.float64 if c_type == _CUDA_R_64F else np.float32
        left = host_view(a, dtype, (m if flip_a else k, lda))
        right = host_view(b, dtype, (k if flip_b else n, ldb))
        product = (left if flip_a else left.T) @ (right if flip_b else right.T)
        host_view(c, dtype, (n, ldc))[...] = product.T
        machine.launches["gemm"] += 1


def _sort(dtype, values, _, shape, descending=False):
    assert not descending
    machine.launches["sort"] += 1
    host_view(values, dtype, shape).sort(kind="stable")


def _argsort(dtype, order, values, _, shape, descending=False):
    assert not descending
    machine.launches["sort"] += 1
    host_view(order, np.intp, shape)[...] = host_view(values, dtype, shape).argsort(kind="stable")


def install():
    from cupy_backends.cuda import libs

    libs.cublas = sys.modules["cupy_backends.cuda.libs.cublas"] = _Cublas("cublas")

    import cupy
    from cupy.cuda import compiler, function, thrust

    def load_source(source, *_, **__):
        module = function.Module()
        module.load(source.encode())
        return module

    compiler._compile_module_with_cache = load_source
    thrust.sort = _sort
    thrust.argsort = _argsort
    cupy.linalg.eigh = lambda matrix: tuple(map(cupy.asarray, np.linalg.eigh(matrix.get())))
