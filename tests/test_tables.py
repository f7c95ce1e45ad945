"""The command reads a table as people save it, or says why it cannot."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import AgglomerativeClustering
from tests.samples import sample

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

X = sample("mixture", 40, 3).round(3)
EXPECTED = AgglomerativeClustering(3).fit_predict(X)
HEADER = "ID,name,âge,b,c\n"
BODY = "".join(f"{i:04d},row{i},{a},{b},{c}\n" for i, (a, b, c) in enumerate(X))
TEXT = HEADER + BODY
COMMAS = TEXT.replace(",", ";").replace(".", ",")
BARE = "".join(f"{a},{b},{c}\n" for a, b, c in X)


def quoted(text):
    csv.writer(stream := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        csv.reader(text.splitlines())
    )
    return stream.getvalue().replace("row7", 'two\nlines, ""said"" he')


@pytest.fixture
def cluster(command, tmp_path):
    def run(content, *options):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return command("cluster", tmp_path / "in", "-k", 3, "-o", tmp_path / "out.csv", *options)

    return run


def written(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def labels_in(path):
    header, *rows = written(path)
    column = -2 if header[-1] == "distance" else -1
    return [int(row[column]) for row in rows]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        *((TEXT.replace(",", mark), ()) for mark in (",", ";", "\t", "|", ", ", "  ", " \t")),
        *(
            (TEXT.replace("\n", end), ())
            for end in ("\r\n", "\r", "\n\n", "\n,,,,\n", "\n  \n", ",\n")
        ),
        *((top + TEXT, ()) for top in ("\ufeff", "Survey 2026\n\n", "Survey,,,,\n", "# a, b\n")),
        *(
            (top + BARE, ())
            for top in ("", "\ufeff", "Survey 2026\n", "0,1,2\n", "2019,2020,2021\n")
        ),
        (BODY, ()),
        (quoted(TEXT), ()),
        (TEXT.replace("c\n", "c,\n", 1), ()),
        (TEXT.removeprefix("ID,"), ()),
        (COMMAS, ("--decimal", ",")),
        (COMMAS.replace(";", " "), ("--decimal", ",")),
        (TEXT.replace(",", ":"), ("--sep", ":")),
        ("1,2,3,4,5\n" + TEXT, ("--skip", 1)),
        (TEXT.encode("cp1252"), ("--encoding", "cp1252")),
        (TEXT.encode("utf-16"), ("--encoding", "utf-16")),
        (TEXT, ("--columns", "ÂGE,4-5")),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_ordinary_forms_give_the_same_clusters(cluster, tmp_path, content, options):
    assert cluster(content, *options)["rows"] == len(X)
    assert_array_equal(labels_in(tmp_path / "out.csv"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COMMAS, "--decimal ,"),
        (BARE.replace(",", ";").replace(".", ","), "--decimal ,"),
        (BARE.replace(",", " ").replace(".", ","), "--decimal ,"),
        (TEXT.encode("cp1252"), "--encoding"),
        (TEXT.encode("utf-16"), "--encoding"),
        (TEXT.replace(f",{X[9, 1]},", ",oops,"), "'b' holds numbers, but row 10 has 'oops'"),
        (TEXT.replace(f",{X[9, 1]},", ',"1,234.5",'), "no units or thousands"),
        (TEXT.replace(f",{X[9, 1]},", ",inf,"), "must be finite"),
        (TEXT.replace(f",{X[9, 1]},", ",?,"), "'b' has missing values, first in row 10. Fill"),
        (TEXT.replace(f",{X[9, 1]},", ","), "line 11: Expected 5 columns, got 4"),
        ("1,2,3,4\n" + BARE, "line 1: Expected 3 columns, got 4"),
        ("1,x,3\n" + BARE, "--header or --no-header"),
        (BARE + ",".join(map(str, X.sum(axis=0))), "totals of the others"),
        ("".join(f"{7919 * i % 10007},{row}\n" for i, row in enumerate(BARE.split())), "--id 1"),
        (TEXT.replace(",c\n", ",cluster\n"), "--output-column"),
        ("a,b\nx,y\nz,w\n", "No column of numbers"),
        (HEADER, "no rows"),
        ("", "empty"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_other_forms_get_their_cause_and_leave_the_output(cluster, tmp_path, content, message):
    (tmp_path / "out.csv").write_text("before")
    assert message in cluster(content)
    assert (tmp_path / "out.csv").read_text() == "before"


def test_cells_come_out_as_they_went_in(cluster, tmp_path):
    text = quoted(TEXT).replace('row1"', '=1+1"').replace('row2"', '-5"').replace("name", "@name")
    summary = cluster(text)
    assert summary["columns_left_out"] == {"ID": "named like an identifier", "@name": "text"}
    expected = csv.reader(io.StringIO(text.replace("=1", "'=1").replace("@", "'@")))
    assert [row[:-1] for row in written(tmp_path / "out.csv")] == list(expected)


def test_parquet_and_npy(command, tmp_path):
    columns = {"when": pa.array(range(40), pa.date32()), "a": X[:, 0], "b": X[:, 1], "c": X[:, 2]}
    pq.write_table(table := pa.table(columns), tmp_path / "in.parquet")
    command("cluster", tmp_path / "in.parquet", "-k", 3, "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet") == table.append_column("cluster", [EXPECTED])
    np.save(tmp_path / "in.npy", np.asfortranarray(X, ">f8"))
    command("cluster", tmp_path / "in.npy", "-k", 3, "-o", tmp_path / "out.csv")
    assert_array_equal(np.array(written(tmp_path / "out.csv")[1:], float), np.c_[X, EXPECTED])


def test_filling_scaling_and_swamping(cluster, command):
    text = TEXT.replace(f",{X[9, 1]},", ",gone,")
    summary = cluster(text, "--missing", "gone", "--impute", "mean", "--scale", "minmax", "-k", 1)
    assert_allclose(summary["clusters"][0]["center"][1], np.delete(X[:, 1], 9).mean())
    assert (summary["columns_filled"], command.warnings) == (["b"], "")
    cluster(BARE.replace("\n", "e4\n"))
    assert "'column3' varies" in command.warnings
    assert "--scale" in command.warnings


@pytest.mark.parametrize(
    ("name", "options", "clean"),
    [
        ("iris.data", ("--label", 5), "iris_uci"),
        ("abalone.data", ("--label", 9), "abalone"),
        ("breast-cancer-wisconsin.data", ("--id", 1, "--label", 11, "--impute"), "bcw_original"),
        ("wdbc_kaggle_data.csv", ("--label", "diagnosis"), "wdbc"),
        ("seeds_dataset.txt", ("--label", 8), {"usecols": range(7)}),
        ("winequality-red.csv", (), {"delimiter": ";", "skiprows": 1}),
        ("Mall_Customers.csv", (), {"delimiter": ",", "skiprows": 1, "usecols": (2, 3, 4)}),
    ],
)
def test_real_tables_equal_their_clean_arrays(
    cluster, tmp_path, shared, dataset, name, options, clean
):
    path = shared / "files" / name
    rows = dataset(clean)[0] if isinstance(clean, str) else np.loadtxt(path, **clean)
    cluster(path.read_bytes(), *options)
    assert_array_equal(
        labels_in(tmp_path / "out.csv"), AgglomerativeClustering(3).fit_predict(rows)
    )


GENES = "g1,0.1,0.2,0.3\ng2,5.1,5.2,5.3\ng3,0.2,0.2,0.4\ng4,5.2,5.2,5.1\n"
COUNTS = "TP53,1,2,1\nACTB,50,52,49\nMYC,2,2,1\nEGFR,51,50,52\n"
SPECTRA = "".join(
    ",".join(str(i % 2 * 9 + (i + j) % 3 / 4) for j in range(8)) + "\n" for i in range(4)
)
NUMBERED = '"3",1.1,2\n"17",8,9\n"60",1.2,2\n"75",8.2,9\n'
DISTANCES = "a,0,9,1,8\nb,9,0,7,2\nc,1,7,0,9\nd,8,2,9,0\n"


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ("gene,0,10,20\n" + GENES, "--header"),
        ("Study,,,\ngene,0,10,20\n" + GENES, "--header"),
        ("gene,0.5,2,1\n" + GENES, "--header"),
        (",0,10,20\n" + GENES, "--header"),
        ("gene,0,10,20\n" + COUNTS, "--header"),
        (",".join(str(400.5 + 3 * j) for j in range(8)) + "\n" + SPECTRA, "--header"),
        ("0,10\n" + NUMBERED, "--header"),
        ("gene,a,b,c\n,-,-,-\n" + GENES, "--units"),
        ("gene,a,b,c\nname,kg,-,m\n" + GENES, "--units"),
        ("0,10,20\n" + GENES, None),
        ('"","a","b"\n' + NUMBERED, None),
        ('"a" "b"\n' + NUMBERED.replace(",", " "), None),
        (",0,1,2\n" + COUNTS, None),
        (GENES, None),
        (COUNTS, None),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_headers_units_and_row_names_are_never_clustered(cluster, tmp_path, content, option):
    if option:
        assert f"Pass {option}" in cluster(content, "-k", 2, "--impute")
    cluster(content, "-k", 2, *[option] if option else [])
    assert labels_in(tmp_path / "out.csv") in ([0, 1, 0, 1], [1, 0, 1, 0])


def test_rows_in_error_bound_can_be_data(cluster):
    assert cluster("g0,1,2,3\n" + GENES, "--no-header")["rows"] == 5
    assert cluster("gene,a,b,c\ng0,-,-,-\n" + GENES, "--no-units", "--impute")["rows"] == 5
    assert cluster("gene,a,b,c\ng0,NA,NA,NA\n" + GENES, "--impute")["rows"] == 5


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("-999.0", ["--missing=-999"]),
        ("-999", ["--missing=-999.00"]),
        ("-9.99E2", ["--missing=-999"]),
        ("1e99", ["--missing=1e+99"]),
        ("-99,90", ["--missing=-99,9", "--decimal", ","]),
    ],
)
def test_a_numeric_mark_matches_by_value(cluster, cell, options):
    summary = cluster(f"a;b\n1;2\n{cell};4\n5;9\n", *options, "--impute", "-k", 1)
    assert summary["clusters"][0]["center"] == [3, 5]


def test_a_mark_matches_in_float32(command, tmp_path):
    np.save(tmp_path / "in.npy", np.float32([[1, 2], [-99.9, 4], [5, 9]]))
    summary = command("cluster", tmp_path / "in.npy", "--missing=-99.9", "--impute", "-k", 1)
    assert summary["clusters"][0]["center"] == [3, 5]


def test_air_quality_keeps_none_of_its_marks(command, shared):
    path = shared / "files" / "AirQualityUCI.csv"
    rows = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(2, 15))
    summary = command("cluster", path, "--missing", -200, "--impute", "mean", "-k", 1)
    assert_allclose(summary["clusters"][0]["center"], rows.mean(axis=0, where=rows != -200))


@pytest.mark.parametrize("corner", ["", "sample"])
@pytest.mark.parametrize("name", ["s{}", "{}", "s{}_id"])
def test_a_labelled_matrix_of_whole_distances(cluster, command, tmp_path, corner, name):
    places = np.cumsum(np.arange(1, 41) ** 2)
    distances = np.abs(places - places[:, None])
    names = [name.format(100 + 7 * i) for i in range(40)]
    rows = [[corner, *names], *([n, *row] for n, row in zip(names, distances, strict=True))]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    summary = cluster(text, "--metric", "precomputed", "--linkage", "average", "--header")
    expected = AgglomerativeClustering(3, linkage="average").fit_predict(places[:, None])
    assert_array_equal(labels_in(tmp_path / "out.csv"), expected)
    first = summary["clusters"][0]
    assert first["central_ids"] == [names[row - 1] for row in first["central_rows"]]
    assert command.warnings == ""


@pytest.mark.parametrize("options", [(), ("--scale", "standard")])
def test_distances_taken_for_rows_get_one_warning(cluster, command, options):
    cluster(",a,b,c,d\n" + DISTANCES, *options)
    assert command.warnings.count("\n") == 1
    assert "--metric precomputed" in command.warnings


def test_scaling_keeps_a_small_spread_at_a_large_offset(cluster, tmp_path):
    rows = "".join(f"{1e15 + i % 2},0.1,{i % 7 / 10}\n" for i in range(70))
    cluster("a,b,c\n" + rows, "--scale", "standard", "-k", 2, "--linkage", "single")
    assert labels_in(tmp_path / "out.csv") in ([0, 1] * 35, [1, 0] * 35)


@pytest.mark.parametrize("mark", [-200, 9999])
def test_a_likely_mark_for_missing_values_gets_a_warning(cluster, command, mark):
    text = BARE + f"{mark},1,2\n" * 3
    cluster(text, "--scale", "standard")
    assert f"pass --missing {mark} --impute" in command.warnings
    cluster(text, "--scale", "standard", "--missing", mark, "--impute")
    assert command.warnings == ""
