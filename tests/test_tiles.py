"""The CPU's integer and float32 filters: their bounds, their choice, and each instruction set."""

import os
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_array_equal

from gpuclust import linkage, nearest_neighbors
from gpuclust._backends.cpu import index as cpu_index
from gpuclust._backends.cpu.panels import Rounding, most_levels
from gpuclust._backends.cpu.sweeps import Sweeper
from gpuclust._backends.frame import frame_of
from gpuclust._core.clusters import from_rows, subset
from gpuclust._core.criteria import DISTANCE, INTER, INTRA, NEAREST, WARD, Criterion
from gpuclust._core.search import PointSet
from gpuclust._native import dot_product
from gpuclust._native.dot_product import INSTRUCTION, INSTRUCTIONS
from gpuclust._neighbors.search import cost_matrix, in_spatial_order
from tests.oracles import brute_neighbors
from tests.samples import SHAPES, sample

needs_integers = pytest.mark.skipif(INSTRUCTION is None, reason="there is no integer dot product")


def check_bounds(seed, integers):
    """Check every way of sweeping, on clusters with heavy tails, offsets and wild weights."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 300), rng.choice([7, 16, 33, 140])
    X = sample(SHAPES[seed % 8], n, d, seed) * 2.0 ** rng.integers(-99, 99)
    weight = np.exp(rng.choice([0, 3, 20]) * rng.normal(size=n))
    clusters = subset(from_rows(X, weight), np.arange(n))._replace(
        sse=rng.random(n) * X.std() ** 2, residual=X * 2.0**-53 * rng.random(X.shape)
    )
    criterion = Criterion([DISTANCE, WARD, INTER, INTRA][seed // 8 % 4])
    ids = clusters.first_row
    side = PointSet(clusters, ids, ids if seed % 3 else ids // 5)
    costs = cost_matrix(clusters, clusters, criterion)
    costs[side.groups[:, None] == side.groups] = np.inf
    levels, slack = (most_levels(d), 2.0 ** -rng.integers(2, 13)) if integers else (0, 2.0**-20)
    sweeper = Sweeper(side, Rounding(frame_of(side, criterion), criterion.cost, levels, slack))
    k, upper_bound = rng.choice([1, 4, 20]), np.sort(costs, axis=1)[:, n // 9] if seed % 2 else None
    for found in (
        sweeper.one_way(side, k, upper_bound, prunes=False),
        sweeper.one_way(side, k, upper_bound, prunes=True),
        sweeper.with_long_lists(side, k, upper_bound, prunes=True),
        sweeper.both_ways(side, k, upper_bound),
        *sweeper.across(side, k, upper_bound),
    ):
        listed, unlisted = found.ids >= 0, costs.copy()
        rows = np.nonzero(listed)[0]
        assert (found.bounds[listed] <= costs[rows, found.ids[listed]]).all()
        assert (costs[rows, found.ids[listed]] < np.inf).all()
        unlisted[rows, found.ids[listed]] = np.inf
        assert (found.lower_bound <= unlisted.min(axis=1)).all()


@pytest.mark.parametrize("seed", range(96))
@pytest.mark.parametrize("integers", [False, pytest.param(True, marks=needs_integers)])
def test_no_bound_discards_a_winner(seed, integers):
    check_bounds(seed, integers)


@needs_integers
@pytest.mark.parametrize(("shape", "expected"), [("noise", "integers"), ("far", "floats")])
def test_the_data_chooses_the_precision(shape, expected):
    side = in_spatial_order(from_rows(sample(shape, 4000, 64)))
    index = cpu_index.CpuIndex(side, NEAREST)
    index.filters(side, None)
    assert list(index.sweepers) == [expected]


@needs_integers
@pytest.mark.parametrize("shape", SHAPES)
def test_integers_give_the_same_answers_on_any_data(monkeypatch, shape):
    X = sample(shape, 1500, 40)
    monkeypatch.setattr(cpu_index, "INSTRUCTION", None)
    expected = linkage(X, "ward"), linkage(X, "single")
    monkeypatch.undo()
    monkeypatch.setattr(cpu_index.CpuIndex, "_integers_repay", lambda *_: True)
    monkeypatch.setattr(cpu_index.CpuIndex, "_relative_move", lambda *_: 0.01)
    assert_array_equal(nearest_neighbors(X), brute_neighbors(X))
    assert_array_equal([linkage(X, "ward"), linkage(X, "single")], expected)


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("AVX-512", "+avx2,+fma,+avx512f,+avx512bw"),
        ("AVX-VNNI", "+avx2,+fma,+avxvnni"),
        ("AVX2", "+avx2,+fma"),
    ],
)
def test_other_instructions_that_this_processor_has(name, features):
    if not all(llvm.get_host_cpu_features().get(each[1:]) for each in features.split(",")):
        pytest.skip(f"this processor lacks {name}")
    code = (
        "from tests.test_tiles import INSTRUCTION, check_bounds\n"
        "for seed in range(32): check_bounds(seed, True)\n"
        "print(INSTRUCTION.name)"
    )
    target = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": features}
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | target)
    assert output.decode().strip() == name


def test_arms_instruction_compiles():
    arm = INSTRUCTIONS[-1]
    vector = ir.VectorType(ir.IntType(32), 16)
    function = ir.Function(ir.Module(), ir.FunctionType(vector, [vector] * 3), "dot")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(dot_product._emit_dot_product(builder, arm, *function.args))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("aarch64-linux-gnu")
    machine = target.create_target_machine(features=f"+{arm.feature}")
    module = llvm.parse_assembly(str(function.module))
    module.verify()
    assert machine.emit_assembly(module).count("sdot") == 4
