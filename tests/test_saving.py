import copy
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

from gpuclust import FINCH, AgglomerativeClustering, Birch, StreamingFINCH, StreamingHAC, load, save
from gpuclust._finch.streaming.level import Level
from gpuclust._io import archive as members
from gpuclust._io.files import read, write
from gpuclust._streaming import global_clustering
from tests.oracles import host
from tests.saved.answers import X, answers

MODELS = {
    "agglomerative": AgglomerativeClustering(4, metric="seuclidean"),
    "connected": AgglomerativeClustering(4, connectivity=kneighbors_graph(X[:40], 5)),
    "finch": FINCH(4, metric="chebyshev"),
    "streaming_finch": StreamingFINCH(4, metric="cosine", max_samples=30),
    "tree": Birch(n_clusters=4, max_subclusters=16, branching_factor=3, scale="minmax", refine=1),
    "batch": Birch(n_clusters=4, algorithm="batch", half_life=4),
    "waiting": Birch(n_clusters=4, scale="minmax", threshold="isodata", branching_factor=3),
    "window": StreamingHAC(4, min_window=6),
}
SAVED = Path(__file__).parent / "saved"


def fitted(name, asarray=np.asarray):
    model, rows = clone(MODELS[name]), asarray(X[:40])
    if name == "waiting":
        return model.partial_fit(rows)
    model.fit(rows)
    getattr(model, "cluster_ids_", None)
    return model


def assert_alike(loaded, model):
    assert type(loaded) is type(model)
    assert_array_equal(loaded.labels_, host(model.labels_))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.cut(2).labels_, host(model.cut(2).labels_))
    if hasattr(model, "partial_fit"):
        for name in ("labels_", "cluster_ids_"):
            assert_array_equal(*(getattr(one.partial_fit(X[40:]), name) for one in (loaded, model)))
    if hasattr(model, "lookup"):
        assert_array_equal(loaded.lookup(model.row_ids_), model.lookup(model.row_ids_))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_from_any_device_loads_on_the_host(asarray, tmp_path, name):
    save(model := fitted(name, asarray), tmp_path / "model")
    assert isinstance(load(tmp_path / "model").labels_, np.ndarray)
    assert_alike(load(tmp_path / "model"), model)


def assert_gives(model, expected):
    found = answers(model)
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if value.dtype.kind == "f":  # The last bit of a power differs between machines.
            assert_allclose(found[name], value, rtol=1e-12, atol=1e-12, err_msg=name)
        else:
            assert_array_equal(found[name], value, err_msg=name)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.gpuclust")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_format_give_their_stored_answers(path, tmp_path):
    if path.stem == "named":
        pytest.importorskip("pandas")
    expected = dict(np.load(path.with_suffix(".npz")))
    assert_gives(load(path), expected)
    save(load(path), tmp_path / "again")
    assert_gives(load(tmp_path / "again"), expected)


def test_the_commands_model_of_format_1_matches_columns_by_name():
    table = pytest.importorskip("pandas").DataFrame(X, columns=["a", "b", "c"])
    model = load(SAVED / "1" / "command.gpuclust")
    assert_array_equal(model.predict(table[["c", "a", "b"]].assign(d=0)), model.predict(X))


@pytest.mark.parametrize("name", ["streaming_finch", "tree", "batch", "window"])
def test_loading_takes_no_decision_again(tmp_path, monkeypatch, name):
    save(model := fitted(name), tmp_path / "model")
    monkeypatch.delattr(Level, "relink")
    monkeypatch.delattr(global_clustering.GlobalClustering, "tree")
    monkeypatch.delattr(global_clustering.Stream, "_enter")
    assert_array_equal(load(tmp_path / "model").labels_, model.labels_)


def test_a_deep_tree_and_an_emptied_hierarchy_carry_on(tmp_path):
    rows = np.random.default_rng(0).normal(size=(3000, 2))
    save(model := Birch(threshold=0.02, branching_factor=4).fit(rows[:2000]), tmp_path / "model")
    pair = (one.partial_fit(rows[2000:]) for one in (load(tmp_path / "model"), model))
    assert_array_equal(*(one.subcluster_centers_ for one in pair))
    for left in (0, 1, 2):
        save(model := StreamingFINCH().fit(X).remove(range(left, 60)), tmp_path / "model")
        pair = (one.partial_fit(X) for one in (load(tmp_path / "model"), model))
        assert_array_equal(*(one.lookup(one.row_ids_) for one in pair))


def test_notes_are_any_plain_values(tmp_path):
    notes = {"a": [1, None, {"$array": "é", "b/c": (np.inf, True)}]}
    write(FINCH(), tmp_path / "model", notes)
    assert read(tmp_path / "model")[1] == notes


def contents_of(path):
    with zipfile.ZipFile(path) as archive:
        return members.decoded(json.loads(archive.read("model.json")), archive)


def fields_of(value, path=()):
    """Yield the path to every value that is neither a record nor a list, and that value."""
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from fields_of(part, (*path, key))
    else:
        yield path, value


def edited(contents, path, value, file):
    record = contents = copy.deepcopy(contents)
    for key in ("state", *path[:-1]):
        record = record[key]
    record[path[-1]] = value
    with open(file, "wb") as stream:
        members.write_members(stream, *members.members_of(contents))
    return file


@pytest.mark.parametrize("name", MODELS)
def test_every_field_is_documented(tmp_path, name):
    manual = (SAVED.parents[1] / "docs" / "saving.md").read_text()
    save(fitted(name), tmp_path / "model")
    for path, _ in fields_of(contents_of(tmp_path / "model")["state"]):
        if path[0] != "fixed_params":
            assert all(f"`{key}`" in manual for key in path if isinstance(key, str)), path


@pytest.mark.parametrize("name", MODELS)
def test_nonsense_in_any_field_is_refused(tmp_path, name):
    save(fitted(name), tmp_path / "model")
    contents = contents_of(tmp_path / "model")
    for path, value in fields_of(contents["state"]):
        if value is None or path[0] in ("fixed_params", "device"):
            continue
        if path[-1] in ("total_weight", "n_rows_since_ageing") and name != "batch":
            continue  # They are read only with a half-life.
        nonsense = ["nonsense", -7]
        if isinstance(value, np.ndarray) and value.size:
            nonsense += [value[None], value * np.nan if value.dtype == float else value - 10**9]
        for wrong in nonsense:
            with pytest.raises(ValueError, match="is damaged"):
                load(edited(contents, path, wrong, tmp_path / "edited"))


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("batch", ("stream", "summary", "block_rows"), 0),
        ("batch", ("stream", "n_rows_since_ageing"), 10**6),
        ("batch", ("stream", "half_life"), 0),
        ("tree", ("stream", "summary", "ward_threshold"), np.inf),
        ("tree", ("stream", "summary", "min_subclusters"), 17),
        ("tree", ("stream", "summary", "layers", 0, "children"), np.zeros(1, int)),
        ("window", ("stream", "summary", "max_window"), 6),
        ("window", ("stream", "summary", "kind"), "tree"),
        ("streaming_finch", ("levels", 0, "first_neighbors"), np.arange(30)),
    ],
)
def test_the_field_at_fault_is_named(tmp_path, name, path, value):
    save(fitted(name), tmp_path / "model")
    with pytest.raises(ValueError, match=path[-1]):
        load(edited(contents_of(tmp_path / "model"), path, value, tmp_path / "edited"))


def test_format_1_is_checked_too(tmp_path):
    def no_block(name, data):
        return data.replace(b'"block": 65536', b'"block": 0') if name == "model.json" else data

    (tmp_path / "model").write_bytes((SAVED / "1" / "batch.gpuclust").read_bytes())
    with pytest.raises(ValueError, match="block_rows is 0"):
        load(rewritten(tmp_path / "model", no_block))


def test_names_unfitted_models_and_the_device(tmp_path):
    table = pytest.importorskip("pandas").DataFrame(X, columns=["a", "b", "é"])
    save(Birch(n_clusters=np.int64(2)).fit(table).set_params(device="cuda"), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.feature_names_in_.tolist() == ["a", "b", "é"]
    assert_array_equal(model.predict(table), model.labels_)
    save(FINCH(5, p=np.inf), tmp_path / "model")
    assert load(tmp_path / "model").get_params() == FINCH(5, p=np.inf).get_params()


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (FINCH(metric=np.dot), "metric"),
        (Birch(n_clusters=KMeans(2)), "n_clusters"),
        (KMeans(), "KMeans"),
    ],
)
def test_what_is_not_data_is_refused_by_name(tmp_path, model, name):
    (tmp_path / "model").write_text("before")
    with pytest.raises(TypeError, match=name):
        save(model, tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_damage_is_noticed_or_harmless(tmp_path):
    save(model := fitted("window"), path := tmp_path / "model")
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 23):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                loaded = load(path)
            except ValueError as error:
                refused += "is damaged" in str(error)
            else:
                assert_array_equal(loaded.subcluster_centers_, model.subcluster_centers_)
    assert refused > 1.5 * len(whole) / 23


def rewritten(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def test_a_newer_file_says_so(tmp_path):
    def newer(name, data):
        return json.dumps(json.loads(data) | {"version": 99}) if name == "model.json" else data

    save(fitted("finch"), tmp_path / "model")
    with pytest.raises(ValueError, match="version 99, from a newer gpuclust"):
        load(rewritten(tmp_path / "model", newer))


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def wild_indices(data):
    array = np.load(io.BytesIO(data))
    return npy(array + 10**9 * (array.dtype == np.int64))


@pytest.mark.parametrize(
    ("change", "compression"),
    [
        (wild_indices, zipfile.ZIP_STORED),
        (lambda data: npy(np.array([print], object)), zipfile.ZIP_STORED),
        (
            lambda data: data.replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"),
            zipfile.ZIP_STORED,
        ),
        (lambda data: npy(np.zeros(10**5)), zipfile.ZIP_DEFLATED),
    ],
)
def test_forged_and_oversized_files_are_refused(tmp_path, change, compression):
    save(fitted("tree"), path := tmp_path / "model")
    rewritten(path, lambda name, data: change(data) if name.endswith("npy") else data, compression)
    with pytest.raises(ValueError, match="is damaged"):
        load(path)
