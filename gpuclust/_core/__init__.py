"""The mathematics: cluster features, criteria, metrics and the dendrogram, each formula once."""
