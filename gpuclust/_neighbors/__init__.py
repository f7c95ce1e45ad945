"""For each of these clusters, find the cheapest neighbour among those.

Nearly all the time of every algorithm is spent here. The answer is the one that float64
arithmetic on coordinate differences gives, with ties to the lower row, on every backend:

1. *Index.* Targets are put in an order in which runs of them are compact, so that a backend can
   skip the runs whose bounding box is too far.
2. *Filter.* A low-precision product gives lower bounds. Each query keeps its lowest few, and a
   lower bound under all the rest.
3. *Verify.* The listed costs are computed exactly. A query is settled if its best is strictly
   under its lower bound; the others are scanned again in float64.
"""
