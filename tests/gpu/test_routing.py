"""Where ``device="auto"`` sends a job, and what happens when the GPU fails."""

import multiprocessing
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import FINCH, AgglomerativeClustering, Birch, StreamingFINCH, linkage
from gpuclust._backends import backend_of, devices, routing, self_test
from gpuclust._backends.routing import Job, select_device
from tests.oracles import host
from tests.samples import sample

X = sample("mixture", 70, 9)


@pytest.fixture
def eager(monkeypatch):
    """Make any job seem large enough for a GPU."""
    monkeypatch.setattr(Job, "gain", 1e9)


def moves(job):
    return not isinstance(select_device(np.empty((1, 1)), "auto", job), np.ndarray)


def test_a_job_moves_only_if_the_gain_covers_starting_up(fused, monkeypatch):
    monkeypatch.setattr(routing.numba.config, "NUMBA_NUM_THREADS", 4)
    medium, large = Job(100_000, 100_000, 128), Job(1_000_000, 1_000_000, 128)
    assert not moves(Job(10_000, 10_000, 32))
    assert not moves(Job(1_000_000, 1_000_000, 2, power=1.0))
    assert not moves(large._replace(power=3.0))
    assert moves(medium)
    monkeypatch.setattr(self_test, "has_run", lambda: False)
    assert not moves(medium)
    assert moves(large)


@pytest.mark.parametrize("problem", [self_test.NO_TRITON, "NVRTC cannot be loaded"])
def test_host_data_stays_unless_the_fused_kernels_work(cupy, eager, monkeypatch, problem):
    monkeypatch.setattr(self_test, "fused_problem", lambda device: problem)
    assert FINCH().fit(X).device_ == "cpu"


def test_host_data_stays_if_the_card_is_full(machine, eager):
    machine.free_bytes = 0
    rows = np.empty((10**6, 50))
    assert select_device(rows, "auto", Job(1, 1, 50)) is rows
    assert machine.uploaded_bytes == 0


@pytest.mark.parametrize(
    "options", [{"metric": "canberra", "linkage": "average"}, {"connectivity": np.eye(70, k=1)}]
)
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_host_work_is_not_uploaded_and_says_so(machine, fused, eager, options, device):
    model = AgglomerativeClustering(device=device, **options)
    assert model.fit(X).device_ == "cpu"
    assert machine.uploaded_bytes == 0
    assert model.fit(fused.asarray(X)).device_ == "cpu"


@pytest.mark.parametrize(
    "model",
    [FINCH(), AgglomerativeClustering(), Birch(algorithm="batch", half_life=4), StreamingFINCH()],
)
def test_a_model_of_host_rows_keeps_nothing_on_the_gpu(fused, eager, model):
    assert model.fit(X).device_ == "cuda:0"
    assert b"cupy" not in pickle.dumps(model)
    labels = model.labels_
    assert_array_equal(labels, model.set_params(device="cpu").fit(X).labels_)


def test_a_host_row_goes_to_the_fitted_rows(machine, fused):
    rows = sample("noise", 70, 50)
    model = FINCH().fit(fused.asarray(rows))
    machine.start_counting()
    assert model.predict(rows[:1]) == host(model.labels_)[0]
    assert machine.downloaded_bytes < rows.nbytes / 2


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("model", [FINCH(), Birch(algorithm="batch", half_life=4)])
def test_auto_falls_back_when_the_card_fills_up(fused, eager, monkeypatch, model, on_gpu):
    def full(*_):
        raise fused.cuda.memory.OutOfMemoryError(1 << 30, 1 << 33)

    expected = model.set_params(device="cpu").fit(X).labels_
    monkeypatch.setattr(backend_of(fused.empty(1)), "merge_groups", full)
    rows = fused.asarray(X) if on_gpu else X
    with pytest.warns(UserWarning, match="The GPU failed, so the CPU is used .OutOfMemoryError"):
        model.set_params(device="auto").fit(rows)
    assert model.device_ == "cpu"
    assert_array_equal(host(model.labels_), expected)
    with pytest.raises(MemoryError):
        model.set_params(device="cuda").fit(rows)


def test_a_forked_child_uses_the_cpu(fused, eager, monkeypatch):
    def refused():
        raise RuntimeError("cudaErrorInitializationError")

    assert FINCH().fit(X).device_ == "cuda:0"
    monkeypatch.setattr(fused.cuda.runtime, "getDeviceCount", refused)  # as it does in a child
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(FINCH().fit(X).device_ != "cpu")
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_work_runs_on_the_callers_stream(machine, fused):
    with fused.cuda.Stream(non_blocking=True) as stream:
        linkage(X, "ward", device="cuda")
    assert machine.streams == {stream.ptr}


def test_work_on_a_tensor_runs_on_its_device_and_pytorchs_stream(machine, fused, monkeypatch):
    torch = pytest.importorskip("torch")

    class OnSecondGpu(torch.Tensor):
        def __dlpack_device__(self):
            return 2, 1

    stream = SimpleNamespace(cuda_stream=4242)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    tensor = torch.zeros(1).as_subclass(OnSecondGpu)
    assert devices.gpu_arrays([X, tensor, 3]) == [tensor]
    result = routing.entry_point(lambda _: fused.arange(3))(tensor)
    assert (result.device.id, machine.streams) == (1, {4242})


def test_the_check_names_faults(fused, monkeypatch):
    index = backend_of(fused.empty(1)).build_index
    exact = index.exact
    monkeypatch.setattr(index, "exact", lambda *job: (r := exact(*job))._replace(cost=2 * r.cost))
    monkeypatch.setattr(index, "filters", lambda *job: [])
    assert "disagree" in self_test.trial(fused.asarray)
    monkeypatch.setattr(index, "filters", lambda *job: 1 / 0)
    assert "ZeroDivisionError" in self_test.trial(fused.asarray)


@pytest.mark.parametrize(
    ("problem", "count"), [("the kernels failed", 1), (self_test.NO_TRITON, 0)]
)
def test_the_portable_backend_takes_over_with_one_warning(recwarn, monkeypatch, problem, count):
    monkeypatch.setattr(self_test, "fused_problem", lambda device: problem)
    device = 100 + count
    assert (
        self_test.backend_for_gpu(device)
        is self_test.backend_for_gpu(device)
        is self_test.array_api
    )
    assert len(recwarn) == count
