"""The algorithms of agglomerative clustering."""
