"""Seeded property tests over generated tables."""

import pickle

import numpy as np
import pytest

pytest.importorskip("hypothesis")
from hypothesis import given, stateful
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpuclust import FINCH, Birch, StreamingFINCH, linkage, nearest_neighbors
from gpuclust._core.linkages import LINKAGES
from gpuclust._finch.levels import REPRESENTATIVES
from tests.oracles import assert_greedy, brute_neighbors, host, sse
from tests.samples import sample
from tests.strategies import tables
from tests.test_streaming_finch import assert_equals_batch


@given(X=tables(400))
def test_backends_agree_with_brute_force(strict, X):
    expected = brute_neighbors(X)
    assert_array_equal(nearest_neighbors(X), expected)
    assert_array_equal([host(part) for part in nearest_neighbors(strict(X))], expected)


@pytest.mark.parametrize("method", LINKAGES)
@given(X=tables(24))
def test_every_merge_is_a_cheapest_pair(any_route, method, X):
    assert_greedy(linkage(X, method), X, method)


@given(
    X=tables(90),
    method=st.sampled_from(["single", "complete", "average", "weighted", "ward", "inter", "intra"]),
)
def test_backends_agree_to_the_bit(strict, large_routes, X, method):
    assert_array_equal(host(linkage(strict(X), method)), linkage(X, method))


@pytest.mark.parametrize("method", ["ward", "centroid", "median", "density"])
@given(X=tables(200))
def test_the_memory_budget_changes_nothing(method, X):
    assert_array_equal(linkage(X, method, memory_budget=1), linkage(X, method))


@given(X=tables(200), representative=st.sampled_from(REPRESENTATIVES), early=st.booleans())
def test_finch_backends_agree(strict, X, representative, early):
    ours, portable = (
        FINCH(representative=representative, early_exit=early).fit(rows) for rows in (X, strict(X))
    )
    assert_array_equal(host(portable.partitions_), ours.partitions_)
    assert_array_equal(host(portable.labels_), ours.labels_)


class StreamEqualsBatch(stateful.RuleBasedStateMachine):
    @stateful.initialize(
        shape=st.sampled_from(["grid", "grid", "copies", "mixture", "line", "offset"]),
        d=st.sampled_from([1, 2, 8]),
        representative=st.sampled_from(REPRESENTATIVES),
        most=st.sampled_from([None, 5, 90]),
        seed=st.integers(0, 10**6),
    )
    def start(self, shape, d, representative, most, seed):
        self.X, self.rng = sample(shape, 4000, d, seed), np.random.default_rng(seed)
        self.model = StreamingFINCH(representative=representative, max_samples=most)
        self.model.partial_fit(self.X[:1])

    @stateful.rule(size=st.sampled_from([1, 1, 1, 7, 70]))
    def insert(self, size):
        self.model.partial_fit(self.X[self.model.n_samples_seen_ :][:size])

    @stateful.rule(share=st.sampled_from([0, 0, 0.2, 1]))
    def remove(self, share):
        ids = self.model.row_ids_
        self.model.remove(self.rng.permutation(ids)[: 1 + int(share * len(ids))])

    @stateful.rule()
    def read(self):
        assert len(set(self.model.cluster_ids_)) == self.model.n_clusters_

    @stateful.rule()
    def pickle(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    @stateful.invariant()
    def equals_batch(self):
        if len(self.model.row_ids_):
            assert_equals_batch(self.model, self.X)


TestStreamEqualsBatch = StreamEqualsBatch.TestCase


@given(X=tables(300), cap=st.integers(2, 40), algorithm=st.sampled_from(["tree", "batch"]))
def test_birch_conserves_mass_within_its_threshold(X, cap, algorithm):
    model = Birch(n_clusters=1, max_subclusters=cap, branching_factor=3, algorithm=algorithm)
    held = model.fit(X).subcluster_features_
    assert (len(held) <= cap, held.count.sum()) == (True, len(X))
    assert (held.radius <= model.threshold_ * (1 + 1e-9)).all()
    assert model.cluster_features_.sse[0] == pytest.approx(sse(X))
