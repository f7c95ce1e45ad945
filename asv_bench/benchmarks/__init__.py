"""The cases that asv tracks and that ``asv_bench.compare`` sets beside their peers."""
