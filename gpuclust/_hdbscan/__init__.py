"""HDBSCAN*, after Campello, Moulavi, Zimek and Sander.

1. ``reachability``: the minimum spanning tree under mutual reachability, on any device.
2. ``hierarchy``: its dendrogram, and the condensed tree of the clusters that are large enough.
3. ``selection``: the flat clusters, each row's strength of membership, and its GLOSH score.

Equal weights are the rule here, since many edges weigh one row's core distance. All the edges of
one weight are removed as one step, so it does not matter which of the minimum trees was found, or
in what order the rows came.
"""
