"""Exact hierarchical and streaming clustering of large data, on a GPU or a laptop."""

import lazy_loader

__version__ = "0.1.0"

# numba and scikit-learn take over a second to import, so each name loads on first use. The names
# are listed in __init__.pyi, where type checkers read them too.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# A star import leaves out the submodules, since plot needs matplotlib.
__all__ = [name for name in _names if name not in ("metrics", "plot")]
