"""Merging in true greedy order: always the cheapest pair, with ties to the lowest ids.

This is sequential by nature, so it is compiled and runs on the host. ``queue`` keeps the order.
Costs come from a box tree (``tree``), or from rows of a matrix (``matrix``).
"""
