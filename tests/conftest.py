import json
import os
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("SCIPY_ARRAY_API", "1")
# Most tests are small, and are of the compiled kernels. test_uncompiled.py covers the other route.
os.environ["GPUCLUST_ALWAYS_COMPILE"] = "1"

from tests import cupy_on_cpu

cupy_on_cpu.install()

from gpuclust import _backends
from gpuclust._backends.devices import cuda_problem
from gpuclust._cli.main import main
from gpuclust._linkage import reciprocal_nn
from gpuclust._linkage.greedy import features
from gpuclust._linkage.pairwise import stages

# These hold no examples, and import packages that a GPU machine may lack.
collect_ignore = ["cupy_on_cpu", "strategies.py"]


def converter(library):
    """Return a function from NumPy to a library. It shares no memory with its argument."""
    if library == "numpy":
        return lambda values: read_only(np.array(values))
    if library == "torch":
        torch = pytest.importorskip("torch")
        return lambda values: torch.asarray(np.array(values))
    if library == "cupy":
        if cuda_problem():
            pytest.skip(cuda_problem())
        return pytest.importorskip("cupy").asarray
    strict = pytest.importorskip("array_api_strict")
    return lambda values: strict.asarray(np.array(values), device=strict.Device("device1"))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.fixture(params=["numpy", "strict", "torch", pytest.param("cupy", marks=pytest.mark.gpu)])
def asarray(request):
    """Run a test on each array library."""
    return converter(request.param)


@pytest.fixture
def strict():
    return converter("strict")


@pytest.fixture
def large_routes(monkeypatch):
    """Send small inputs down the routes that large ones take, in many blocks."""
    monkeypatch.setattr(reciprocal_nn, "FEW", 4)
    monkeypatch.setattr(features, "SMALL", 0)
    monkeypatch.setattr(features, "_WORTH_BATCHES", 2e-7)
    monkeypatch.setattr(stages, "SMALL", 0)
    monkeypatch.setattr(stages, "matrix_size", lambda n, d, criterion: max(n // 8, 1))
    monkeypatch.setattr(_backends, "HOST_BLOCK", 1 << 14)


@pytest.fixture(params=["small", "large"])
def any_route(request):
    if request.param == "large":
        request.getfixturevalue("large_routes")


@pytest.fixture(scope="session")
def shared():
    if "GPUCLUST_DATA" not in os.environ:
        pytest.skip("GPUCLUST_DATA is not set")
    return Path(os.environ["GPUCLUST_DATA"])


@pytest.fixture(scope="session")
def dataset(shared):
    def load(name):
        with np.load(shared / "data" / f"{name}.npz") as stored:
            X, y = stored["X"].astype(float), stored["y"]
        return np.where(np.isnan(X), np.nanmedian(X, axis=0), X) if np.isnan(X).any() else X, y

    return load


@pytest.fixture
def command(capsys):
    """Run the command. Returns its JSON summary, or else its one line of error."""

    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        out, run.warnings = capsys.readouterr()
        if status == 0:
            return json.loads(out)
        assert (out, run.warnings.count("gpuclust: error: ")) == ("", 1)
        return run.warnings.splitlines()[-1]

    return run
