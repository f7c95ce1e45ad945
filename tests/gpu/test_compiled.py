"""The kernels as they compile for each card, read with no GPU."""

import json
import subprocess
import sys

import pytest

from tests import cupy_on_cpu
from tests.gpu.compile_kernels import SHARED_KB


@pytest.mark.parametrize("architecture", SHARED_KB)
def test_kernels_suit_the_card(architecture):
    if not cupy_on_cpu.machine.installed:
        pytest.skip("this needs the stand-in for a GPU")
    command = [sys.executable, "-m", "tests.gpu.compile_kernels", str(architecture)]
    if architecture not in (75, 90, 120):
        command.append("--filters")
    kernels = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    for kernel in kernels:
        assert kernel["shared_kb"] <= SHARED_KB[architecture], kernel
        assert kernel["threads_match"], kernel
        assert kernel["fuses"] or not kernel["may_fuse"], kernel
        assert kernel["ptx_major"] == 8, "a CUDA 12 driver could not load this"
    ward = next(kernel for kernel in kernels if kernel["kernel"] == "filter_targets")
    assert ward["tensor_cores"] == (architecture >= 80)
    if architecture == 90:
        assert ward["tile_instructions"] <= 300
        assert ward["spilled_bytes"] == 0
