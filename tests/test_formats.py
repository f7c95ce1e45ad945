"""The command reads archives, workbooks and ARFF, transposes tables, and writes trees."""

import bz2
import gzip
import io
import lzma
import pickle
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import AgglomerativeClustering, linkage, to_newick
from tests.test_tables import BARE, EXPECTED, TEXT, X, labels_in, written

NAMES = [f"row {i}" for i in range(len(X))]
ARFF = (
    "% A comment\n@RELATION test\n@attribute day date yyyy\n@attribute 'a b' numeric\n"
    "@attribute b INTEGER\n@attribute c real\n@attribute class {1,2}\n@data\n"
) + "".join(f"'x, {i}',{row},{1 + i % 2}\n" for i, row in enumerate(BARE.split()))


@pytest.fixture
def cluster(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *options):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return command("cluster", "in", "-k", 3, "-o", "out.csv", *options)

    return run


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(**sheets):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


READ = {
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zip": zipped({"data/": "", "data/in.csv": TEXT, "__MACOSX/data/._in.csv": "x"}),
    "arff": ARFF,
    "gzipped arff": gzip.compress(ARFF.encode()),
    "text like a signature": "PAR1,BMI,MZ\n" + BARE,
}
REFUSED = {
    "gzip file cannot be unpacked": gzip.compress(TEXT.encode())[:-30],
    "zip file cannot be unpacked": zipped({"a.csv": TEXT})[:-30],
    "holds 2 files (a.csv, b.csv)": zipped({"a.csv": TEXT, "b.csv": TEXT}),
    "an archive inside another": gzip.compress(gzip.compress(TEXT.encode())),
    "a Python pickle": pickle.dumps(X),
    "an HDF5 file": b"\x89HDF\r\n\x1a\n\0",
    "a binary file": X.round().tobytes(),
    "is a binary file": np.random.default_rng(0).bytes(500),
    "ARFF file cannot be read": ARFF + "1,2\n",
}


@pytest.mark.parametrize("name", READ)
def test_each_format_gives_the_same_clusters(cluster, tmp_path, name):
    assert len(cluster(READ[name])["columns_used"]) == 3
    assert_array_equal(labels_in(tmp_path / "out.csv"), EXPECTED)


@pytest.mark.parametrize("message", REFUSED)
def test_other_files_are_named(cluster, message):
    assert message in cluster(REFUSED[message])


def test_workbooks(cluster, tmp_path, monkeypatch):
    rows = [[], ["Survey"], [], ["id", "a", "b", "c", "member"]]
    rows += [[i, *row, True] for i, row in enumerate(X.tolist())]
    cluster(workbook(data=rows))
    assert written(tmp_path / "out.csv")[1][:5] == ["0", *map(str, X[0]), "TRUE"]
    both = workbook(notes=[["Read me"]], data=rows)
    assert "notes, data. Choose one with --sheet" in cluster(both)
    assert "no sheet 'other'" in cluster(both, "--sheet", "other")
    for sheet in ("Data", 3):
        assert cluster(both, "--sheet", sheet)["rows"] == len(X)
        assert_array_equal(labels_in(tmp_path / "out.csv"), EXPECTED)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "gpuclust[excel]" in cluster(both)


def test_the_airline_workbook(cluster, tmp_path, shared):
    path = shared / "files" / "EastWestAirlines.xlsx"
    rows = pytest.importorskip("pandas").read_excel(path, engine="openpyxl").iloc[:, 1:]
    cluster(path.read_bytes())
    expected = AgglomerativeClustering(3).fit_predict(rows)
    assert_array_equal(labels_in(tmp_path / "out.csv"), expected)


@pytest.mark.parametrize(
    ("row_names", "options"),
    [(["ID-1", "b", "c"], ()), ([7157, 60, 4609], ("--id", "gene"))],
)
def test_transposing_clusters_the_columns(cluster, tmp_path, row_names, options):
    rows = [["gene", *NAMES], *([name, *row] for name, row in zip(row_names, X.T, strict=True))]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    summary = cluster(text, "--transpose", "--tree", "tree.nwk", *options)
    assert summary["columns_used"] == list(map(str, row_names))
    assert [row[0] for row in written(tmp_path / "out.csv")] == ["gene", *NAMES]
    assert_array_equal(labels_in(tmp_path / "out.csv"), EXPECTED)
    assert (tmp_path / "tree.nwk").read_text() == to_newick(linkage(X, "ward"), NAMES) + "\n"


def test_trees(cluster, tmp_path):
    Z = linkage(X, "ward")
    for name in ("tree.nwk", "tree.csv", "tree.npy"):
        assert name in cluster(BARE, "--tree", name)["wrote"]
    assert (tmp_path / "tree.nwk").read_text().strip() == to_newick(Z, range(1, len(X) + 1))
    assert_array_equal(np.loadtxt("tree.csv", delimiter=","), Z)
    assert_array_equal(np.load("tree.npy"), Z)
    cluster(BARE, "--tree", "tree.nwk", "--method", "streaming-hac")
    assert (tmp_path / "tree.nwk").read_text().count("subcluster") == len(X)
    assert "levels" in cluster(BARE, "--tree", "tree.nwk", "--method", "finch")
    assert "must end with" in cluster(BARE, "--tree", "tree.png")
    assert "would overwrite" in cluster(BARE, "--tree", "out.csv")
