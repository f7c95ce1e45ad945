"""Merging in true greedy order: always the cheapest pair, with ties to the lowest ids.

This is sequential by nature, so the merges are made by compiled loops on the host, in the order
that ``queue`` keeps. ``features`` chooses how neighbours are found:

- ``bounds``, for few clusters: in the rows of a ``matrix``, which also serves given distances;
- ``tree``, where boxes prune: one search of a box tree for each merge;
- ``batches``, where they do not: many searches at a time, on any device;
- ``exhaustive``, where costs tie: every cost, from a ``table``.

``graph`` merges along the edges of a connectivity graph.
"""
