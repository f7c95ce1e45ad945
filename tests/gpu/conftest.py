"""These tests run on a GPU if there is one, and otherwise on real CuPy on the CPU."""

import pytest

from gpuclust._backends import self_test
from gpuclust._backends.devices import cuda_problem
from gpuclust._linkage import reciprocal_nn
from tests import cupy_on_cpu


@pytest.fixture
def cupy(monkeypatch):
    """Return CuPy, with a GPU, and send small inputs down the routes that large ones take."""
    if not cupy_on_cpu.machine.installed and cuda_problem():
        pytest.skip("there is no GPU, nor CuPy, Triton and g++ to stand in for one")
    module = pytest.importorskip("cupy")
    pytest.importorskip("triton")
    monkeypatch.setattr(reciprocal_nn, "FEW", 32)
    if cupy_on_cpu.machine.installed:
        with cupy_on_cpu.plugged_in():
            yield module
    else:
        yield module


@pytest.fixture
def fused(cupy):
    """Return CuPy, once the fused kernels are known to serve its arrays."""
    for device in range(cupy.cuda.runtime.getDeviceCount()):
        assert self_test.fused_problem(device) is None
    return cupy


@pytest.fixture
def machine(fused):
    """Return the stand-in's settings and counters."""
    if not cupy_on_cpu.machine.installed:
        pytest.skip("only the stand-in for a GPU has counters")
    cupy_on_cpu.machine.start_counting()
    return cupy_on_cpu.machine


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.gpu)
