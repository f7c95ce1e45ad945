"""``gpuclust info``."""

from argparse import Namespace
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from gpuclust import __version__
from gpuclust._backends.devices import cuda_problem
from gpuclust._backends.self_test import fused_problem
from gpuclust._native.dot_product import INSTRUCTION
from gpuclust._native.threads import thread_count


def run(_: Namespace) -> dict[str, Any]:
    """Try each device."""
    products = f"{INSTRUCTION.name} integer products" if INSTRUCTION else "float32 products"
    cpu = {"backend": "tuned", "about": f"{thread_count()} threads, {products}"}
    devices: dict[str, dict[str, Any]] = {"cpu": cpu}
    if problem := cuda_problem():
        devices["cuda"] = {"backend": None, "about": problem}
    else:
        from cupy.cuda import runtime

        for number in range(runtime.getDeviceCount()):
            name = runtime.getDeviceProperties(number)["name"].decode()
            problem = fused_problem(number)
            about = f"{name}; {problem}" if problem else name
            devices[f"cuda:{number}"] = {
                "backend": "portable" if problem else "fused",
                "about": about,
            }
    libraries = {name: version(name) for name in ("numpy", "numba", "scipy", "scikit-learn")}
    return {"versions": {"gpuclust": __version__} | libraries, "devices": devices}


def lines(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the summary as text."""
    yield ", ".join(f"{name} {number}" for name, number in summary["versions"].items())
    for name, device in summary["devices"].items():
        state = f"works, with the {device['backend']} backend" if device["backend"] else "unusable"
        yield f"{name}: {state} ({device['about']})"
