"""The algorithms over Dask collections, as task graphs for whichever scheduler is active.

Every graph is fixed by the chunks, and every task is a pure function, so no result depends on
the workers. Nothing here is imported unless the input is a Dask collection.
"""
