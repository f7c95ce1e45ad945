"""``gpuclust compile``."""

import importlib
import inspect
import pkgutil

import pytest
from numba.extending import is_jitted

import gpuclust
from tests.test_environments import output_of

pytest.importorskip("pyarrow")
from gpuclust._cli import compile as compile_command


def kernels_not_run():
    """Name the kernels that this process has not run, itself or through other kernels."""
    names = [module.name for module in pkgutil.walk_packages(gpuclust.__path__, "gpuclust.")]
    modules = [
        module
        for module in map(importlib.util.find_spec, names)
        if "\n@kernel\n" in module.loader.get_source(module.name)
    ]
    values = [vars(importlib.import_module(module.name)).values() for module in modules]
    kernels = {value for part in values for value in part if is_jitted(value)}
    reached, pending = set(), [kernel for kernel in kernels if kernel.signatures]
    while pending:
        if (caller := pending.pop()) not in reached:
            reached.add(caller)
            pending += called_by(getattr(caller, "py_func", caller))
    return sorted(f"{kernel.__module__}.{kernel.__name__}" for kernel in kernels - reached)


def called_by(function):
    names = function.__code__.co_names
    used = [function.__globals__.get(name) for name in names]
    used += [vars(part).get(name) for part in used if inspect.ismodule(part) for name in names]
    return [value for value in used if is_jitted(value) or inspect.isfunction(value)]


def test_its_jobs_reach_every_kernel():
    code = """
        from gpuclust._cli.compile import JOBS, compile_for
        from tests.test_compile import kernels_not_run
        for job in JOBS:
            compile_for(job)
        print(kernels_not_run())
    """
    # That one runs only on the way to an error.
    assert output_of(code) == ["['gpuclust._linkage.greedy.bounds._merge_stalled']"]


def small_cut():
    gpuclust.cut([[0, 2, 1, 2], [1, 3, 2, 3]], 2)


def test_it_fills_the_cache_even_for_small_jobs(command, monkeypatch, tmp_path):
    monkeypatch.setattr(compile_command, "JOBS", [small_cut])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("GPUCLUST_ALWAYS_COMPILE")
    assert command("compile")["processes"] == 1
    assert list(tmp_path.rglob("*_label*.nbc"))
