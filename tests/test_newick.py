import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

from gpuclust import linkage, to_newick
from tests.samples import sample


def test_paths_are_twice_the_cophenetic_distances():
    Z = linkage(sample("mixture", 30, 3), "average")
    paths, open_groups, last = np.zeros((30, 30)), [[]], []
    for token in re.findall(r"[()]|:[^,)]+|\d+", to_newick(Z)):
        if token == "(":
            open_groups.append([])
        elif token.startswith(":"):
            below = np.isin(np.arange(30), last)
            paths += float(token[1:]) * (below[:, None] != below)
        else:
            last = open_groups.pop() if token == ")" else [int(token)]
            open_groups[-1] += last
    assert_allclose(squareform(paths), 2 * cophenet(Z))


@pytest.mark.parametrize(
    ("label", "written"),
    [("a.1", "a.1"), ("it's", "'it''s'"), ("a_b", "'a_b'"), ("(x:1,y);\nz", "'(x:1,y); z'")],
)
def test_labels_stay_text(label, written):
    assert to_newick([[0, 1, 2.0, 2]], [label, 7]) == f"({written}:2.0,7:2.0);"


def test_a_chain_deeper_than_the_recursion_limit():
    steps = np.arange(19_999)
    text = to_newick(np.c_[steps + 1, np.r_[0, 20_000 + steps[:-1]], steps + 1, steps + 2])
    assert text.startswith("(19999:19999.0,(19998:19998.0,")
    assert text.count(")") == 19_999


def test_one_leaf_and_bad_input():
    assert to_newick(np.empty((0, 4)), ["only"]) == "only;"
    with pytest.raises(ValueError, match="2 leaves, but there are 1 labels"):
        to_newick([[0, 1, 2.0, 2]], ["a"])
    with pytest.raises(ValueError, match="infinite"):
        to_newick([[0, 1, np.inf, 2]])
