"""Compile the kernels for a GPU that is not there, and report on their machine code as JSON.

    python -m tests.gpu.compile_kernels 90 [--all] [--filters | --first]

Triton either interprets or compiles in one process, so the tests run this as a script. By default
it takes the variants that need most of a card, and with ``--all`` every kind that a search can use.
``--filters`` keeps only the filters, which alone come near a card's limits, and ``--first`` Ward's.
"""

import itertools
import json
import math
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from tests import cupy_on_cpu

#: The most shared memory that a program can have, in kB.
SHARED_KB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}


def searches(everything):
    """Yield the columns, criterion and list length of searches."""
    from gpuclust._core.criteria import DENSITY, DICE, DISTANCE, INTER, INTRA, WARD, Criterion

    yield 32, Criterion(WARD), 8
    yield 128, Criterion(DISTANCE), 4
    yield 200, Criterion(DENSITY), 8
    if everything:
        for d in (2, 16, 64):
            yield d, Criterion(WARD), 8
        for d, cost in itertools.product((128, 200), (DISTANCE, WARD, INTER, INTRA, DENSITY, DICE)):
            yield d, Criterion(cost), 8
        for d, k in itertools.product((128, 200), (32, 512)):
            yield d, Criterion(DISTANCE), k
        for power in (1.0, 3.0, math.inf):
            yield 32, Criterion(power=power), 4


def launched_variants(architecture, everything):
    """Return what the backend would launch on a card, without running it."""
    import cupy

    from gpuclust._backends import cuda
    from gpuclust._backends.cuda import launch, order
    from gpuclust._core.clusters import from_rows, subset
    from gpuclust._core.members import Members, Reduction
    from gpuclust._core.search import PointSet

    cupy_on_cpu.machine.reset(device_count=1, architecture=architecture)
    with mock.patch.object(launch, "queue") as queue:
        for number, (d, criterion, k) in enumerate(searches(everything)):
            rows, ids = cupy.asarray(np.random.default_rng(0).random((1100, d))), cupy.arange(1100)
            side = PointSet(subset(from_rows(rows), ids), ids, ids)
            index = cuda.build_index(side, criterion)
            for search in index.filters(side, None):
                search(side, k, None)
            if everything or number == 0:
                index.exact(side, k, None)
                cuda.merge(side.clusters, ids, ids)
                cuda.distances(rows, rows, criterion.power, 1.0)
                members = Members(*np.array([[0], [1], [0], [1]]))._replace(shares=np.ones(1))
                reduction = Reduction(criterion.power, 1.0, False)
                cuda.cluster_matrix(rows, members, members.rows, reduction)
                with mock.patch("gpuclust._backends.cuda.rows.first_occurrences_by_hash"):
                    cuda.first_occurrences(rows)
                with mock.patch.object(order, "FEWEST_TO_ORDER", 0):
                    cuda.spatial_order(rows, ids)
    return dict.fromkeys(call.args[0] for call in queue.call_args_list)


def tile_instructions(machine_code):
    """Count the instructions that a tile takes when it improves no list.

    That is the shortest way around the innermost loop with a tensor-core product in it.
    """
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", machine_code)
    position = {int(address, 16): number for number, (address, _) in enumerate(lines)}

    def successors(number):
        text = lines[number][1]
        jump = re.search(r"\bBRA\b.*0x([0-9a-f]+)", text)
        if jump:
            yield position[int(jump[1], 16)]
        if not re.fullmatch(r"(BRA 0x\w+|EXIT)\s*", text) and number + 1 < len(lines):
            yield number + 1

    def shortest_loop(start):
        frontier, seen = {start}, set()
        for steps in itertools.count(1):
            frontier = {after for number in frontier for after in successors(number)} - seen
            if start in frontier or not frontier:
                return steps if frontier else math.inf
            seen |= frontier

    products = [number for number, (_, text) in enumerate(lines) if re.search(r"HG?MMA", text)]
    return min(map(shortest_loop, products), default=None)


def describe(variant, architecture, counts_instructions):
    import triton

    from gpuclust._backends.cuda import compiler

    binary = compiler.compile_variant(variant, compiler.Card(architecture, 100, cuda_major=12))
    tool = triton.knobs.nvidia.cuobjdump.path
    usage = subprocess.check_output([tool, "-res-usage", binary.path], text=True)
    instructions = None
    if counts_instructions:
        listing = subprocess.run([tool, "-sass", binary.path], text=True, capture_output=True)
        instructions = tile_instructions(listing.stdout)
    ptx = Path(binary.path).with_suffix(".ptx").read_text()
    return {
        "kernel": binary.name,
        "constants": repr(dict(variant.constants)),
        "path": binary.path,
        "shared_kb": binary.shared_bytes / 1024,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "tile_instructions": instructions,
        "tensor_cores": bool(re.search(r"mma\.|tcgen05", ptx)),
        "threads_match": bool(re.search(rf"\.reqntid {32 * variant.warps}\b", ptx)),
        "ptx_major": int(re.search(r"\.version (\d+)", ptx)[1]),
        # The assembler may fuse a multiply or an add unless it names its rounding.
        "may_fuse": bool(re.search(r"\b(fma\.rn|mul|add|sub)\.f64", ptx)),
        "fuses": variant.fuses,
    }


def main(architecture, options):
    if not cupy_on_cpu.install(interpret=False):
        raise SystemExit("This needs CuPy, Triton and g++, and no GPU.")
    variants = list(launched_variants(architecture, "--all" in options))
    wards_tile = next(each for each in variants if each.kernel.__name__ == "filter_targets")
    if "--first" in options:
        variants = [wards_tile]
    if "--filters" in options:
        variants = [each for each in variants if each.kernel is wards_tile.kernel]
    for variant in variants:
        counts_instructions = variant == wards_tile and architecture == 90
        print(json.dumps(describe(variant, architecture, counts_instructions)), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
