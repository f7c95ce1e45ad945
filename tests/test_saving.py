import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

from gpuclust import FINCH, AgglomerativeClustering, Birch, StreamingFINCH, StreamingHAC, load, save
from tests.oracles import host

X = np.column_stack([np.arange(60) * 37 % 101, np.arange(60) ** 2 % 53, np.arange(60) % 7 + 1]) / 8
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


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.gpuclust")), ids=lambda path: path.stem)
def test_files_of_every_format_version_still_open(path):
    assert_alike(load(path), fitted(path.stem))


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
    return npy(array + 10**9 * (array.dtype == np.int64 and array.ndim == 2))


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
