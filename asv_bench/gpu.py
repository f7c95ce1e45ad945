"""On a machine with a GPU: run the GPU tests, and then time the GPU cases.

It needs only NumPy, SciPy, scikit-learn, numba, CuPy, Triton, array-api-compat, lazy-loader,
psutil and pytest.
"""

import subprocess
import sys
import time

import numpy as np

from asv_bench.benchmarks.data import rows
from asv_bench.benchmarks.gpu_cases import CASES
from asv_bench.benchmarks.timed import ready
from gpuclust._backends.devices import cuda_problem
from gpuclust._backends.transfer import to_host

_FOR_TESTS, _IN_ALL = 200, 420  # seconds, after which nothing more is started
_CHECKED = 6000  # rows


def passes_tests():
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--tb=short", "tests"]
    try:
        return subprocess.run(command, timeout=_FOR_TESTS).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"\nThe tests did not finish in {_FOR_TESTS} s.")
        return False


def line(case, X, move, wait):
    """Check a case against the CPU on a sample, and time it and the peers that are installed."""

    def seconds(job):
        ready(job, X[:30_000])()
        run = ready(job, X)
        for _ in range(2):
            wait()
            start = time.perf_counter()
            run()
            wait()
            if (taken := time.perf_counter() - start) > 5:
                break
        return taken

    # Few enough multiply-adds that the host array stays on the host.
    sample = X[: min(_CHECKED, int((1e10 / X.shape[1]) ** 0.5))]
    found, expected = ready(case.ours, move(sample))(), ready(case.ours, sample)()
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    equal = all(np.allclose(to_host(a), b, rtol=1e-9, atol=0) for a, b in pairs)
    X = move(X)
    others = []
    for name, job in case.peers.items():
        try:
            others.append(f"{name} {seconds(job):.3g} s")
        except ImportError:
            continue
        except Exception as error:  # A peer that cannot do a job must not end the run.
            others.append(f"{name} failed ({type(error).__name__})")
    others = ", ".join(others)
    return f"| {case.name} | {seconds(case.ours):.3g} s | {case.aim:g} s | {others} | {equal} |"


def main():
    if cuda_problem():
        raise SystemExit(f"There is no GPU to use: {cuda_problem()}.")
    import cupy

    start, passed = time.monotonic(), passes_tests()
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    print("| Job | Time | Aim on an H100 | Peers | Equals the CPU's |\n|---|--:|--:|--:|---|")
    for case in CASES.values():
        if time.monotonic() - start > _IN_ALL:
            print(f"| {case.name} | out of time | | | |")
        else:
            print(line(case, rows(case.data), cupy.asarray, cupy.cuda.Device().synchronize))
        cupy.get_default_memory_pool().free_all_blocks()
    raise SystemExit(0 if passed else "Some GPU tests failed.")


if __name__ == "__main__":
    main()
