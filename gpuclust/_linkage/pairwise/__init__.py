"""Complete, average and weighted linkage of rows, whose costs depend on every pair of rows.

1. ``reciprocal`` merges reciprocal nearest neighbours in rounds, in linear memory. Each cluster
   keeps a few ``candidates`` under lower bounds, and the costs that decide come from its members.
2. Once the clusters' matrix is no larger than a multiple of the input, or rounds stop paying, the
   rest merge greedily in that matrix, by the Lance-Williams update.

The two stages round differently, so the point between them depends on the data alone. Memory
decides only whether the matrix is held whole: ``row_cache`` computes any row again to the bit.
"""
