import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from gpuclust import AgglomerativeClustering, Birch, StreamingFINCH, linkage
from tests.samples import P, sample

pytest.importorskip("matplotlib")
from matplotlib.figure import Figure

from gpuclust import plot


@pytest.mark.parametrize("method", ["ward", "single", "centroid"])
def test_a_large_dendrogram_shows_its_top_and_its_cut(method):
    Z = linkage(sample("tails", 50_000, 2), method)
    ax = plot.dendrogram(Z, 5, ax=Figure().subplots())
    sizes = [int(text.get_text().replace(",", "")) for text in ax.get_xticklabels()]
    assert (len(sizes), sum(sizes)) == (40, 50_000)
    assert ax.lines[0].get_ydata()[0] == Z[-5:-3, 2].mean()


def test_a_summarys_leaves_count_rows():
    ax = plot.dendrogram(Birch(threshold=1.0).fit(P), ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_xticklabels()] == ["2"] * 4


def test_quality_peaks_at_the_true_count(asarray):
    X = asarray(np.repeat(100 * np.eye(7), 30, axis=0) + sample("noise", 210, 7))
    line = plot.quality(AgglomerativeClustering(3).fit(X), X, ax=Figure().subplots()).lines[0]
    assert line.get_xdata()[np.argmax(line.get_ydata())] == 7


@pytest.mark.parametrize(
    "model", [AgglomerativeClustering(1), Birch(n_clusters=1), StreamingFINCH()]
)
@pytest.mark.parametrize("X", [P, P[:1], np.ones((5, 3)), sample("noise", 40, 5)])
def test_an_overview_of_awkward_data(model, X):
    figure = plot.overview(model.fit(X), X)
    assert len(figure.axes[1].collections[0].get_offsets()) == len(X)


@pytest.mark.parametrize("metric", ["cosine", "precomputed"])
def test_quality_is_by_the_models_metric(metric):
    X = np.array([[1, 0.1], [100, 9], [50, 5], [0.1, 1], [9, 100], [5, 50]])
    X = np.triu(squareform(pdist(X, "cosine"))) if metric == "precomputed" else X
    model = AgglomerativeClustering(2, metric=metric, linkage="average").fit(X)
    line = plot.quality(model, X, [2], ax=Figure().subplots()).lines[0]
    assert line.get_ydata()[0] == pytest.approx(1, abs=1e-3)


def test_leaves_take_their_names_and_branches_their_sizes():
    Z = linkage([[0.0], [1.0], [5.0], [20.0]], "single")
    ax = plot.dendrogram(Z, labels=["a", "b", "c", "$^$"], max_leaves=3, ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_xticklabels()] == [r"\$^\$", "c", "(2)"]
    ax.figure.draw_without_rendering()


def test_a_graph_s_components_are_drawn_above_the_other_merges():
    ax = plot.dendrogram([[0, 1, 1, 2], [2, 3, 4, 2], [4, 5, np.inf, 4]], 2)
    assert 4 < ax.lines[-1].get_ydata()[0] < ax.get_ylim()[1] < np.inf
