"""What every estimator promises."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuclust
from gpuclust._backends.devices import cuda_problem
from tests.oracles import canonical, host
from tests.samples import P, col, sample

NAMES = ["AgglomerativeClustering", "FINCH", "StreamingFINCH", "Birch", "StreamingHAC"]


@pytest.fixture(params=NAMES)
def make(request):
    return lambda k=2, **options: getattr(gpuclust, request.param)(n_clusters=k, **options)


def expected_failures(estimator):
    reason = "A weight is mass that enters the summary at once."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if hasattr(estimator, "merge") else {}


@parametrize_with_checks(
    [getattr(gpuclust, name)() for name in (*NAMES, "HDBSCAN")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    if "cupy" in repr(check) and cuda_problem():
        pytest.skip(cuda_problem())
    check(estimator)


def test_predict_and_cut(asarray, make):
    X = asarray(sample("mixture", 200, 3))
    model = make(7).fit(X)
    before = pickle.dumps(host(model.labels_))
    assert type(model.labels_) is type(model.predict(X)) is type(X)
    assert_array_equal(host(model.predict(X)), host(model.labels_))
    coarse = model.cut(3)
    assert (coarse.n_clusters_, model.n_clusters_) == (3, 7)
    assert_array_equal(host(coarse.labels_), host(make(3).fit(X).labels_))
    assert_array_equal(host(coarse.predict(X)), host(coarse.labels_))
    assert_array_equal(model.predict(host(X)), host(model.labels_))
    assert pickle.dumps(host(model.labels_)) == before


@pytest.mark.parametrize(
    "form",
    [
        *(lambda X, dtype=dtype: X.astype(dtype) for dtype in ("u1", "i8", "f2", "f4", ">f8")),
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: pytest.importorskip("pandas").DataFrame(X),
        np.ndarray.tolist,
    ],
)
def test_dtypes_and_layouts(make, form):
    X = np.random.default_rng(0).integers(250, size=(80, 3)).astype(float)
    given = form(X.copy())
    assert_array_equal(make(5).fit(given).labels_, make(5).fit(X).labels_)
    assert_array_equal(given, X)


def test_booleans(make):
    X = sample("noise", 60, 12) > 0
    assert_array_equal(make(4).fit(X).labels_, make(4).fit(X.astype(float)).labels_)


def test_the_model_keeps_no_view_of_its_input(make):
    X = P.copy()
    model = make().fit(X)
    assert_array_equal(X, P)
    X[:] = 0
    assert canonical(model.predict(P)).tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("X", [P + 1e10, P * 1e13, P * 2.0**-40])
def test_offset_and_scale(asarray, make, X):
    assert canonical(make().fit(asarray(X)).labels_).tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_extreme_scales_are_refused(make, factor):
    for fit in (make().fit, getattr(make(), "partial_fit", make().fit)):
        with pytest.raises(ValueError, match=r"outside the range 1e-60 to 1e\+60"):
            fit(P * factor)


def test_copies(asarray, make):
    X = asarray(col(7, 3, 7, 3, 7))
    assert canonical(make().fit(X).labels_).tolist() == [0, 1, 0, 1, 0]
    with pytest.warns(UserWarning, match="2 distinct rows"):
        make(3).fit(X)


def test_boundaries(asarray, make):
    assert not host(make(1).fit(asarray(P)).labels_).any()
    assert host(make(8).fit(asarray(P)).labels_).tolist() == list(range(8))
    assert host(make(1).fit(asarray(col(4))).labels_).tolist() == [0]
    for k, X, message in [(0, P, ">= 1"), (9, P, "more than"), (2, P[:0], "0 sample")]:
        with pytest.raises(ValueError, match=message):
            make(k).fit(asarray(X))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_bad_values_name_their_row(asarray, make, value):
    with pytest.raises(ValueError, match="NaN or infinity, first in row 2"):
        make().fit(asarray(col(0, 1, value, 3)))


@pytest.mark.parametrize("name", ["AgglomerativeClustering", "FINCH", "StreamingFINCH"])
def test_a_zero_row_under_cosine_is_named(asarray, name):
    with pytest.raises(ValueError, match="row 1 is all zeros"):
        getattr(gpuclust, name)(metric="cosine").fit(asarray([[1.0, 2], [0, 0], [3, 1]]))


def test_distances_given_as_rows(asarray, make):
    with pytest.warns(UserWarning, match="precomputed"):
        make().fit(asarray(np.abs(P - P.T)))


def test_progress_bar(make, capsys):
    make().fit(P)
    assert not capsys.readouterr().err
    make(verbose=True).fit(P)
    assert "100%" in capsys.readouterr().err
