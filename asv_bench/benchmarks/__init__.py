"""The cases that asv tracks and that ``asv_bench.compare`` sets beside their peers."""

import os

# Timings are warm, so a small job's first run has to compile. ``FirstCall`` times the default.
os.environ["GPUCLUST_ALWAYS_COMPILE"] = "1"
