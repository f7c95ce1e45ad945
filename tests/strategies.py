from hypothesis import strategies as st

from tests.samples import SHAPES, sample


def tables(most=60, columns=(1, 2, 3, 9, 20)):
    return st.builds(
        sample,
        st.sampled_from(SHAPES),
        st.integers(2, most),
        st.sampled_from(columns),
        st.integers(0, 10**6),
    )
