"""The ``gpuclust`` command.

A table is read twice. The first pass writes its numbers to a temporary file, which every method
then works from; the second copies its cells to the output, beside their clusters.
"""
