"""Agglomerative clustering. ``agglomerate`` chooses the algorithm for each linkage."""
