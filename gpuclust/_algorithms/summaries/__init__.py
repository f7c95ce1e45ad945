"""One-pass clustering: keep a bounded set of cluster features, and cluster those.

``stream`` cuts rows into fixed blocks, scales them and ages them. They then enter a summary:
the streaming paper's ``window``, or BIRCH's by ``tree`` or by ``batch``.
"""
