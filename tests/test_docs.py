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
    absent = "asv", "hypothesis", "psutil", "tqdm", "pyarrow", "pandas", "dask", "matplotlib"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import pytest, asv_bench.gpu;"
    code += (
        "sys.exit(pytest.main(['-q', '--co', '-m', 'gpu', '-p', 'no:hypothesispytest', 'tests']))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True).returncode == 0
    )
    monkeypatch.syspath_prepend(ROOT)
    from asv_bench import gpu

    for case in gpu.CASES.values():
        line = gpu.line(case._replace(peers={}), sample("mixture", 300, 8), np.array, lambda: None)
        assert line.endswith("| True |")
