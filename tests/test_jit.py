"""The disk cache of compiled code."""

import gc
import runpy
import sys
import types

import pytest

from gpuclust import _jit
from tests.test_environments import output_of


@pytest.mark.skipif(sys.platform == "win32", reason="It has no limit on the size of a file.")
def test_a_cache_that_fills_up_does_not_stop_a_call(tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        import gpuclust
        print(gpuclust.cut([[0, 2, 1, 2], [1, 3, 2, 3]], 2))
    """
    assert output_of(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["[0 1 0]"]
    assert not list(tmp_path.rglob("*.nb?"))


def test_the_digest_follows_an_imported_constant(tmp_path, monkeypatch):
    def digest(value):
        sources = {
            "constants": f"SAFETY = {value}",
            "kernels": "from gpuclust.constants import SAFETY",
        }
        for stem, source in sources.items():
            module = types.ModuleType(f"gpuclust.{stem}")
            (path := tmp_path / f"{stem}.py").write_text(source)
            vars(module).update(__file__=str(path), SAFETY=runpy.run_path(str(path))["SAFETY"])
            monkeypatch.setitem(sys.modules, module.__name__, module)
        _jit._source.cache_clear()
        return _jit._digest.__wrapped__("gpuclust.kernels")

    assert digest(1.0) == digest(1.0) != digest(2.0)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_long_compile_says_so_once_on_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr(_jit, "compiler", types.SimpleNamespace(seconds=0.0, announced=False))
    monkeypatch.setattr(_jit, "_SILENT_SECONDS", 1e-9)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    add_one = _jit.kernel(eval("lambda value: value + 1", {"__name__": __name__}))
    assert (add_one(1), capsys.readouterr().err) == (2, "")
    assert (add_one(1.5), add_one(1j)) == (2.5, 1 + 1j)
    assert capsys.readouterr().err.count("is compiling") == terminal
    assert gc.isenabled()
