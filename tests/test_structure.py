"""The layers, the waits for the device, and the cost of importing."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gpuclust
from gpuclust._algorithms import rounds
from gpuclust._backends import transfer
from tests.samples import sample

LAYERS = [
    {"_typing", "_jit", "_progress"},
    {"_model"},
    {"_backends"},
    {"_search"},
    {"_algorithms", "_linkage"},
    {"_api", "_distributed"},
    {"_estimators", "metrics"},
    {"_storage", "plot"},
    {"_cli", "__main__", "__init__"},
]
ROOT = Path(gpuclust.__file__).parent


def test_imports_point_down():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names}
    for path in ROOT.rglob("*.py"):
        own = depth[path.relative_to(ROOT).parts[0].removesuffix(".py")]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gpuclust"):
                for alias in node.names:
                    part = f"{node.module}.{alias.name}".split(".")[1]
                    assert depth.get(part, depth["__init__"]) <= own, f"{path} imports {part}"


def test_importing_loads_nothing_heavy():
    code = "import sys, gpuclust; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("shape", ["mixture", "far"])
def test_a_round_waits_three_times_at_most(strict, large_routes, monkeypatch, shape):
    waits, download, keeps_up = [0], transfer._download, rounds.Pace.keeps_up

    def counted(array):
        waits[-1] += 1
        return download(array)

    def forbidden(array):
        raise AssertionError("a wait that does not go through to_host")

    X = strict(sample(shape, 400, 8))
    monkeypatch.setattr(transfer, "_download", counted)
    monkeypatch.setattr(rounds.Pace, "keeps_up", lambda *args: waits.append(0) or keeps_up(*args))
    for name in ("__bool__", "__int__", "__float__", "__index__"):
        monkeypatch.setattr(type(X), name, forbidden)
    gpuclust.linkage(X, "ward")
    assert len(waits) > 10
    assert max(waits[1:-1]) <= 3
