"""The algorithms, written against the Array API and the search."""
