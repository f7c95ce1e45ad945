import os
import shutil
import subprocess
import sys
from pathlib import Path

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
    k = {} if method == "hdbscan" else {"n_clusters": 5}
    options = ["--method", method, "--scale", "minmax", "--impute", "--save", "model"]
    options += ["-k", 5] if k else []
    summary = command("cluster", "in.csv", *options, "-o", "out.csv")
    scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    expected = getattr(gpuclust, METHODS[method])(**k).fit_predict(scaled)
    assert_array_equal(labels_in(tmp_path / "out.csv"), expected)
    sizes = np.bincount(expected[expected >= 0]).tolist()
    assert [cluster["size"] for cluster in summary["clusters"]] == sizes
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
    (tmp_path / "scratch").mkdir()
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, "cluster", "-", *options],
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        input=(tmp_path / "in.csv").read_bytes(),
    )
    assert sys.platform != "linux" or not list((tmp_path / "scratch").iterdir())
    assert (killed.returncode, gpuclust.load("model").n_samples_seen_) == (9, 1400)
    assert "another table" in command("cluster", table("other.csv", X[::-1]), *options)
    assert "cannot change" in command("cluster", "in.csv", *options, "--linkage", "centroid")
    resumed = command("cluster", "in.csv", *options)
    assert resumed["clusters"] == unbroken["clusters"]
    assert "row 1,400" in resumed["resumed"]
    for _ in range(2):
        command("cluster", "other.csv", "--resume", "model", "--save", "model", "--append")
    assert gpuclust.load("model").n_samples_seen_ == 6000


def test_standard_input_and_output(table, tmp_path):
    arguments = [sys.executable, "-m", "gpuclust", "cluster", "-", "--method", "finch", "-o", "-"]
    done = subprocess.run(arguments, input=(tmp_path / "in.csv").read_bytes(), capture_output=True)
    labels = [int(line.split(b",")[-1]) for line in done.stdout.splitlines()[1:]]
    assert_array_equal(labels, gpuclust.FINCH("auto").fit_predict(X))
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
        ("cluster in.csv -k 2 --height 1", "only one of"),
        ("cluster in.csv --level 1", "only to --method finch"),
        ("cluster in.csv --method finch --level 0", "count from 1"),
        ("cluster in.csv --method birch -k 2,3 --refine 1", "one number"),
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
    monkeypatch.setattr("gpuclust._validation.blocks.BLOCK", 1000)
    labels = np.arange(len(X)) // 700 * 2 - 1
    about = gpuclust.describe(asarray(X), asarray(labels))
    for label, size, centre, _, central in zip(*about, strict=True):
        rows = np.flatnonzero(labels == label)
        assert (size, centre) == (len(rows), pytest.approx(X[rows].mean(axis=0)))
        assert_array_equal(central, rows[np.argsort(cdist([centre], X[rows])[0])[:3]])


@pytest.mark.parametrize("options", [("--scale", "standard"), ("--impute",)])
def test_a_loaded_model_matches_columns_by_name(command, table, tmp_path, options):
    pd = pytest.importorskip("pandas")
    command("cluster", "in.csv", "-k", 5, *options, "--save", "model", "-o", "out.csv")
    gpuclust.save(gpuclust.load("model"), "again")
    frame = pd.read_csv("in.csv").assign(note="text")[["note", "c", "a", "b"]]
    for model in map(gpuclust.load, ("model", "again")):
        for rows in (frame, frame.rename(columns=str.upper), pd.DataFrame(X), X):
            assert_array_equal(model.predict(rows), labels_in(tmp_path / "out.csv"))
        with pytest.raises(ValueError, match="column named 'a'"):
            model.predict(frame.rename(columns={"a": "z"}))


def test_a_loaded_estimator_refuses_reordered_columns(command, table):
    frame = pytest.importorskip("pandas").read_csv("in.csv")
    command("cluster", "in.csv", "-k", 5, "--save", "model")
    model = gpuclust.load("model")
    assert_array_equal(model.predict(frame), model.labels_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["c", "b", "a"]])


def test_a_loaded_model_knows_the_marks_for_missing_values(command, table):
    command("cluster", "in.csv", "-k", 5, "--missing", -999, "--impute", "--save", "model")
    prepared = gpuclust.load("model")[0].transform([[-999, 1, 2]])
    assert prepared.tolist() == [[np.median(X[:, 0]), 1, 2]]


def test_the_summary_is_by_the_metric(command, table):
    table("in.csv", [[1, 0.1], [100, 9], [50, 5], [0.1, 1], [9, 100], [5, 50]], "a,b")
    summary = command("cluster", "in.csv", "-k", 2, "--metric", "cosine", "--linkage", "average")
    assert summary["quality"]["silhouette"] == pytest.approx(1, abs=5e-4)
    assert sorted(cluster["central_rows"][0] for cluster in summary["clusters"]) == [2, 5]


def test_the_librarys_errors_count_rows_from_1(command, table, monkeypatch):
    options = "-k", 2, "--metric", "cosine", "--linkage", "average"
    command("cluster", table("in.csv", X[:50]), *options, "--save", "model")
    table("zero.csv", np.where(np.arange(50)[:, None] == 36, 0, X[:50]))
    assert "row 37 is all zeros" in command("cluster", "zero.csv", *options)
    monkeypatch.setattr("gpuclust._cli.features.BLOCK", 30)
    assert "row 37 is all zeros" in command("predict", "model", "zero.csv")


def test_only_append_adds_a_table(command, table):
    options = "--method", "birch", "-k", 5, "--save", "model", "--resume", "model"
    command("cluster", table("in.csv", X[:2000]), *options)
    corrected = X[:2000].copy()
    corrected[7, 1] += 1
    assert "--append" in command("cluster", table("in.csv", corrected), *options)
    assert gpuclust.load("model").n_samples_seen_ == 2000
    command("cluster", table("in.csv", X), *options)
    assert gpuclust.load("model").n_samples_seen_ == 3000
    gpuclust.save(gpuclust.Birch(n_clusters=5).fit(X), "model")
    assert "--append" in command("cluster", "in.csv", *options)
    command("cluster", "in.csv", *options, "--append")
    assert gpuclust.load("model").n_samples_seen_ == 6000


def test_a_checkpoint_of_the_first_release_resumes(command, table, tmp_path):
    """The fixture had the first 40 of these rows, with the options below."""
    steps = np.arange(60)
    rows = np.c_[steps % 3 * 10 + steps % 7 / 4, steps % 5 / 2, steps % 3 * 100 + steps / 8]
    shutil.copy(Path(__file__).parent / "saved" / "command-1.gpuclust", "model")
    options = "--method", "birch", "-k", 3, "--scale", "standard", "--impute"
    command("predict", "model", table("new.csv", rows[:, ::-1], "c,b,a"), "-o", "out.csv")
    assert_array_equal(labels_in(tmp_path / "out.csv"), gpuclust.load("model").predict(rows))
    table("in.csv", rows)
    summary = command("cluster", "in.csv", *options, "--resume", "model", "--save", "model")
    assert summary["resumed"] == "after row 40 of this table"
    assert gpuclust.load("model")[-1].n_samples_seen_ == 60


@pytest.mark.parametrize("metric", ["mahalanobis", "braycurtis", "precomputed"])
def test_the_summary_never_stops_a_prediction(command, table, tmp_path, metric):
    rows = cdist(X[:3], X[:3]) if metric == "precomputed" else np.r_[[[0, 0, 0]], X[:30] ** 2]
    options = "-k", 2, "--metric", metric, "--linkage", "average", "--save", "model"
    command("cluster", table("in.csv", rows), *options, "-o", "fitted.csv")
    command("predict", "model", table("new.csv", rows[1:3]), "-o", "out.csv")
    assert labels_in(tmp_path / "out.csv") == labels_in(tmp_path / "fitted.csv")[1:3]
