"""Run the manual's examples, and the commands that print its figures."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpuclust._cli.arguments import parser
from tests.samples import sample

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_A_BARE_MACHINE = """
import sys
from importlib.machinery import PathFinder
absent = "asv hypothesis tqdm pyarrow pandas dask distributed matplotlib".split()
class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in absent else super().find_spec(name, *rest)
sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
import pytest, asv_bench.gpu
from gpuclust._backends.memory import free_bytes
assert sys.platform != "linux" or free_bytes() > 0
sys.exit(pytest.main(["-q", "--collect-only", "-m", "gpu", "tests"]))
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, main = "\n".join(blocks(page, "pycon")), {"__name__": "__main__"}
    examples = doctest.DocTestParser().get_doctest(text, main, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed == 0


def test_commands_parse():
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    commands = re.findall(r"\bgpuclust ((?:cluster|predict|demo|info)\b[^#\n]*)", text)
    assert len([parser().parse_args(shlex.split(command)) for command in commands]) > 5


def test_the_gpu_command_needs_few_packages_and_its_cases_run(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    done = subprocess.run([sys.executable, "-c", ON_A_BARE_MACHINE], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    monkeypatch.syspath_prepend(ROOT)
    from asv_bench import gpu

    for case in gpu.CASES.values():
        line = gpu.line(case._replace(peers={}), sample("mixture", 300, 8), np.array, lambda: None)
        assert line.endswith("| True |")
