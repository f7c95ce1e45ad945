import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import gpuclust
from gpuclust._cli.arguments import METHODS
from gpuclust._cli.main import main
from tests.samples import sample
from tests.test_tables import labels_in

X = sample("mixture", 3000, 3).round(4)
KILLED_WHILE_SAVING = """
import os, sys
from gpuclust._cli.main import main
calls = []
os.fsync = lambda _: calls.append(0) or len(calls) < 3 or os._exit(9)
main(sys.argv[1:])
"""


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, rows, header="a,b,c"):
        np.savetxt(name, rows, "%.4f", ",", header=header, comments="")
        return name

    write("in.csv", X)
    return write


@pytest.mark.parametrize("method", METHODS)
def test_each_method_equals_its_estimator_and_predicts(command, table, tmp_path, method):
    options = "--method", method, "-k", 5, "--scale", "minmax", "--impute", "--save", "model"
    summary = command("cluster", "in.csv", *options, "-o", "out.csv")
    scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    expected = getattr(gpuclust, METHODS[method])(n_clusters=5).fit_predict(scaled)
    assert_array_equal(labels_in(tmp_path / "out.csv"), expected)
    assert [cluster["size"] for cluster in summary["clusters"]] == np.bincount(expected).tolist()
    assert_array_equal(gpuclust.load("model").predict(X), expected)
    rows = np.c_[X[:50, ::-1], np.ones(50)]
    rows[0, 0] = np.nan
    command("predict", "model", table("new.csv", rows, "C,b,a,extra"), "-o", "out.csv")
    assert_array_equal(labels_in(tmp_path / "out.csv")[1:], expected[1:50])
    assert "needs the column 'c'" in command("predict", "model", table("new.csv", X, "a,b,d"))


@pytest.mark.parametrize("method", ["birch", "streaming-hac"])
def test_a_killed_stream_resumes_to_the_unbroken_result(command, table, tmp_path, method):
    options = ["--method", method, "-k", "5", "--half-life", "900", "-o", "out.csv"]
    unbroken = command("cluster", "in.csv", *options)
    options += ["--save", "model", "--resume", "model", "--checkpoint-every", "700"]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, "cluster", "in.csv", *options],
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert (killed.returncode, gpuclust.load("model").n_samples_seen_) == (9, 1400)
    assert "another table" in command("cluster", table("other.csv", X[::-1]), *options)
    assert "cannot change" in command("cluster", "in.csv", *options, "--linkage", "centroid")
    resumed = command("cluster", "in.csv", *options)
    assert resumed["clusters"] == unbroken["clusters"]
    assert "row 1,400" in resumed["resumed"]
    command("cluster", "other.csv", "--resume", "model", "--save", "model")
    assert gpuclust.load("model").n_samples_seen_ == 6000


def test_standard_input_and_output(table, tmp_path):
    arguments = [sys.executable, "-m", "gpuclust", "cluster", "-", "--method", "finch", "-o", "-"]
    done = subprocess.run(arguments, input=(tmp_path / "in.csv").read_bytes(), capture_output=True)
    labels = [int(line.split(b",")[-1]) for line in done.stdout.splitlines()[1:]]
    assert_array_equal(labels, gpuclust.FINCH().fit_predict(X))
    assert done.stderr.startswith(b"Rows:      3,000")


def test_the_thesis_in_one_command(command, shared):
    options = "--id 1 --label 11 --impute --scale minmax --threshold isodata --refine 1".split()
    path = shared / "files" / "breast-cancer-wisconsin.data"
    summary = command("cluster", path, "--method", "birch", "-k", 2, *options)
    assert summary["quality"]["accuracy"] >= 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cluster absent.csv -k 2", "absent.csv: No such file"),
        ("cluster in.csv", "-k"),
        ("cluster in.csv -k 9999 --method birch", "more than the number of rows"),
        ("cluster in.csv -k 2 --threshold 1", "--threshold does not apply"),
        ("cluster in.csv -k 2 --drop z", "no column 'z'"),
        ("cluster in.csv -k 2 -o in.csv", "would overwrite"),
        ("cluster in.csv -k 2 -o nowhere/out.csv", "cannot be written"),
        ("cluster in.csv -k 2 --plot out.doc", "must end with"),
        ("predict in.csv in.csv", "not a gpuclust model"),
    ],
)
def test_errors_are_one_line(command, table, arguments, message):
    assert message in command(*arguments.split())


def test_demo_info_and_pictures(command, table, tmp_path, capsys):
    results = command("demo", "--plot", "demo.png")["results"]
    assert all(result["nmi"] > 0.75 for result in results)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
    for arguments in ("demo", "info", "cluster in.csv --method finch --plot finch.svg"):
        assert main(arguments.split()) == 0
    text = capsys.readouterr().out
    assert all(part in text for part in ("accuracy 84.0%", "cpu: works", "Wrote finch.svg"))


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpuclust", "cluster", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--checkpoint-every" in done.stdout
    assert "numpy" not in done.stderr


def test_describe(asarray, monkeypatch):
    monkeypatch.setattr("gpuclust._api.blocks.BLOCK", 1000)
    labels = np.arange(len(X)) // 700 * 2 - 1
    about = gpuclust.describe(asarray(X), asarray(labels))
    for label, size, centre, _, central in zip(*about, strict=True):
        rows = np.flatnonzero(labels == label)
        assert (size, centre) == (len(rows), pytest.approx(X[rows].mean(axis=0)))
        assert_array_equal(central, rows[np.argsort(cdist([centre], X[rows])[0])[:3]])
