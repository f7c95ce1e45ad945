import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from tests.samples import SHAPES, sample

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # Examples are a seed and a size, so shrinking tells little.
    max_examples=int(os.environ.get("GPUCLUST_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def tables(most=60, columns=(1, 2, 3, 9, 20)):
    return st.builds(
        sample,
        st.sampled_from(SHAPES),
        st.integers(2, most),
        st.sampled_from(columns),
        st.integers(0, 10**6),
    )
