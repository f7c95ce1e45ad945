"""Where work is done, and what type comes back."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import FINCH, cut, linkage, nearest_neighbors
from gpuclust._backends.devices import cuda_problem
from gpuclust._validation.inputs import as_array
from tests.oracles import host
from tests.samples import P, sample


def test_cpu_work_returns_to_the_inputs_device(asarray):
    X = asarray(sample("noise", 50, 3))
    model = FINCH(device="cpu").fit(X)
    assert (model.device_, type(model.labels_), model.labels_.device) == ("cpu", type(X), X.device)
    assert_array_equal(host(model.labels_), host(FINCH().fit(X).labels_))


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_foreign_arrays_take_the_tuned_path_with_no_copy(library):
    xp, rows = pytest.importorskip(library), sample("noise", 64, 4).astype(np.float32)
    X = xp.asarray(rows)
    if X.__dlpack_device__()[0] == 1:
        assert np.shares_memory(as_array(X), np.from_dlpack(X))
    Z = linkage(X, "ward")
    assert type(Z) is type(cut(Z, 3)) is type(FINCH().fit(X).labels_) is type(X)
    assert_allclose(host(Z), linkage(rows, "ward"), rtol=1e-6)


def test_tensors_in_training():
    torch = pytest.importorskip("torch")
    X = torch.tensor(P, dtype=torch.bfloat16, requires_grad=True)
    assert nearest_neighbors(X)[0].tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


def test_unknown_devices_are_refused():
    with pytest.raises(ValueError, match="device must be"):
        linkage(P, device="gpu")


@pytest.mark.skipif(not cuda_problem(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error_and_auto_is_not():
    with pytest.raises(RuntimeError, match="device='cuda' cannot be used: CuPy"):
        FINCH(device="cuda").fit(P)
    assert FINCH().fit(sample("mixture", 20_000, 64)).device_ == "cpu"


@pytest.mark.gpu
@pytest.mark.skipif(bool(cuda_problem()), reason="there is no GPU")
def test_host_arrays_visit_the_gpu_on_the_callers_stream():
    import cupy

    X = sample("mixture", 20_000, 64)
    with cupy.cuda.Stream(non_blocking=True):
        model, first = FINCH().fit(X), linkage(X, "ward", device="cuda")
    assert model.device_.startswith("cuda")
    assert_array_equal(model.partitions_, FINCH(device="cpu").fit(X).partitions_)
    assert_array_equal(first, linkage(X, "ward", device="cuda"))
    assert_array_equal(first, linkage(X, "ward", device="cpu"))
