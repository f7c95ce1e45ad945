"""The disk cache of compiled code."""

import sys

import pytest

from tests.test_environments import output_of


@pytest.mark.skipif(sys.platform == "win32", reason="It has no limit on the size of a file.")
def test_a_cache_that_fills_up_does_not_stop_a_call(tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        import gpuclust
        print(gpuclust.cut([[0, 2, 1, 2], [1, 3, 2, 3]], 2))
    """
    assert output_of(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["[0 1 0]"]
    assert not list(tmp_path.rglob("*.nb?"))
