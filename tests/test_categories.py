"""The command one-hot encodes categories, and saves the encoding with the model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from tests.test_tables import labels_in

pd = pytest.importorskip("pandas")

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "plan": rng.choice(["basic", "=plus, extra", "None"], 60),
        "spend": rng.normal(50, 20, 60).round(2),
        "zone": rng.choice([1, 2, 30], 60),
        "active": rng.random(60) < 0.5,
    }
)
OPTIONS = "-k", 4, "--scale", "standard", "--save", "model", "-o", "out.csv"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("in.csv", index=False)


def expected_labels(frame, categorical, k):
    numbers = frame.drop(columns=categorical).astype(float)
    scaled = (numbers - numbers.mean()) / numbers.std(ddof=0)
    one_hot = pd.get_dummies(frame[categorical].astype(str))
    return gpuclust.AgglomerativeClustering(k).fit_predict(
        np.hstack([scaled, one_hot], dtype=float)
    )


@pytest.mark.parametrize(
    "choice", [("--categorical", "plan,zone"), ("--columns", "1,2,4", "--categorical", "zone")]
)
def test_categories_equal_dummies_here_and_when_saved(command, tmp_path, choice):
    summary = command("cluster", "in.csv", *choice, *OPTIONS)
    expected = expected_labels(FRAME, ["plan", "zone"], 4)
    assert_array_equal(labels_in(tmp_path / "out.csv"), expected)
    assert sorted(summary["columns_encoded"]["zone"]) == ["1", "2", "30"]
    assert '"\'=plus, extra"' in (tmp_path / "out.csv").read_text()
    assert_array_equal(gpuclust.load("model").predict(pd.read_csv("in.csv")), expected)
    respelt = FRAME.assign(plan=FRAME.plan.str.upper(), zone=FRAME.zone * 1.0).iloc[::-1, ::-1]
    respelt.to_parquet("new.parquet", index=False)
    command("predict", "model", "new.parquet", "-o", "out.csv")
    assert_array_equal(labels_in(tmp_path / "out.csv"), expected[::-1])
    assert command.warnings == ""


def test_an_unseen_category_is_reported(command):
    command("cluster", "in.csv", "--columns", "plan", "-k", 3, "--save", "model")
    FRAME.assign(plan="gold").to_csv("new.csv", index=False)
    command("predict", "model", "new.csv")
    assert "'plan' has categories that the model has not seen: 'gold'" in command.warnings
    with pytest.warns(UserWarning, match="'gold'"):
        assert not gpuclust.load("model")[0].transform(pd.read_csv("new.csv")).any()


def test_true_and_false_are_numbers_and_other_text_is_left_out(command):
    summary = command("cluster", "in.csv", "-k", 1)
    assert summary["columns_left_out"] == {"plan": "text"}
    assert_allclose(summary["clusters"][0]["center"], FRAME.iloc[:, 1:].mean())


def test_a_table_of_categories_alone(command, tmp_path):
    (tmp_path / "in.csv").write_text("red,round\nblue,flat\nred,round\nblue,flat\n")
    options = "-k", 2, "--columns", "1-2"
    assert "--no-header" in command("cluster", "in.csv", *options)
    summary = command("cluster", "in.csv", *options, "--no-header")
    assert sorted(cluster["central_rows"] for cluster in summary["clusters"]) == [[1, 3], [2, 4]]


def test_text_that_is_not_categories_is_refused(command, tmp_path):
    (tmp_path / "in.csv").write_text("mass,b\n" + "".join(f"{i} kg,1\n" for i in range(1001)))
    assert "hardly repeats" in command("cluster", "in.csv", "-k", 2, "--columns", "1-2")
    assert "more than 1,000" in command("cluster", "in.csv", "-k", 2, "--categorical", "mass")


def test_clusters_are_explained_in_the_tables_own_terms(command, tmp_path):
    rows = [
        f"c{i},{'gold' if i < 3 else 'basic'},{(90 if i < 3 else 10) + i},0.1\n" for i in range(12)
    ]
    (tmp_path / "in.csv").write_text("who,plan,spend,fee\n" + "".join(rows))
    summary = command(
        "cluster", "in.csv", "--id", "who", "--categorical", "plan", *OPTIONS, "-k", 2
    )
    gold = min(summary["clusters"], key=lambda cluster: cluster["size"])
    traits = {t["column"]: (t["category"], t["mean"], t["overall_mean"]) for t in gold["traits"]}
    assert traits == {"plan": ("gold", 1, 0.25), "spend": pytest.approx((None, 91, 35.5))}
    assert gold["central_ids"][0] == "c1"


def test_telco_uses_all_its_features(command, tmp_path, shared):
    path = shared / "files" / "telco-churn.csv"
    summary = command("cluster", path, "--columns", "2-20", "--impute", *OPTIONS)
    assert (len(summary["columns_used"]), len(summary["columns_encoded"])) == (19, 15)
    frame = pd.read_csv(path)
    assert_array_equal(gpuclust.load("model").predict(frame), labels_in(tmp_path / "out.csv"))
    features = frame.iloc[:, 1:20].assign(TotalCharges=pd.to_numeric(frame.TotalCharges, "coerce"))
    features = features.fillna({"TotalCharges": features.TotalCharges.median()})
    expected = expected_labels(features, list(summary["columns_encoded"]), 4)
    assert_array_equal(labels_in(tmp_path / "out.csv"), expected)


def test_spellings_of_a_category_are_one(command, tmp_path):
    cells = ["Caf\u00e9 noir", " cafe\u0301  NOIR", "", "1", "1.0"]
    (tmp_path / "in.csv").write_bytes(("a,b\n" + "".join(f"{c},2\n" for c in cells)).encode())
    summary = command("cluster", "in.csv", "-k", 1, "--categorical", "a")
    assert summary["columns_encoded"] == {"a": ["Caf\u00e9 noir", "", "1"]}
