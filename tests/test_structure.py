"""The layers, the waits for the device, and the cost of importing."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuclust
from gpuclust._backends import transfer
from gpuclust._linkage import reciprocal_nn
from tests.samples import sample

LAYERS = [
    {"_typing", "_jit", "_progress"},
    {"_core"},
    {"_native"},
    {"_backends"},
    {"_neighbors"},
    {"_linkage"},
    {"_finch", "_birch", "_hdbscan"},
    {"_streaming"},
    {"_validation"},
    {"_dask", "_uncompiled"},
    {"_api"},
    {"_estimators", "metrics"},
    {"_io", "plot"},
    {"_cli", "__main__", "__init__"},
]
ROOT = Path(gpuclust.__file__).parent


def sources():
    """Yield each module's top package, path and text."""
    for path in ROOT.rglob("*.py"):
        yield path.relative_to(ROOT).parts[0].removesuffix(".py"), path, path.read_text()


def imported(text):
    """Yield the dotted names, under the package, that a module imports."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gpuclust"):
            yield from (f"{node.module}.{alias.name}".split(".", 1)[1] for alias in node.names)


def test_imports_point_down():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names}
    for own, path, text in sources():
        for name in imported(text):
            other = name.split(".")[0] if name.split(".")[0] in depth else "__init__"
            sideways = depth[other] == depth[own] and other not in ("__init__", "_cli", "_typing")
            assert other == own or (depth[other] <= depth[own] and not sideways), (path, name)


def test_only_the_backends_know_which_backend_there_is():
    for own, path, text in sources():
        if own != "_backends":
            assert not re.search(r"_backends(\.| import )(cpu|cuda|array_api)\b", text), path


def test_few_columns_are_defined_once():
    for _, path, text in sources():
        assert not re.search(r"(\bd|\]) [<>]=? [67]\b", text), path


def test_importing_loads_nothing_heavy():
    code = "import sys, gpuclust; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("shape", ["mixture", "far"])
def test_a_round_waits_three_times_at_most(strict, large_routes, monkeypatch, shape):
    waits, download, keeps_up = [0], transfer._download, reciprocal_nn.StallDetector.keeps_up

    def counted(array):
        waits[-1] += 1
        return download(array)

    def forbidden(array):
        raise AssertionError("a wait that does not go through to_host")

    X = strict(sample(shape, 400, 8))
    monkeypatch.setattr(transfer, "_download", counted)
    monkeypatch.setattr(
        reciprocal_nn.StallDetector, "keeps_up", lambda *args: waits.append(0) or keeps_up(*args)
    )
    for name in ("__bool__", "__int__", "__float__", "__index__"):
        monkeypatch.setattr(type(X), name, forbidden)
    gpuclust.linkage(X, "ward")
    assert len(waits) > 10
    assert max(waits[1:-1]) <= 3
