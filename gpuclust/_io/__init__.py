"""Saved models: a zip file of arrays and JSON. ``docs/saving.md`` defines the format.

``archive`` turns a file into its *contents*, which are dictionaries, lists, scalars and NumPy
arrays. ``format1`` brings old contents up to date. ``estimators`` turns contents into a model,
through the ``*_states`` modules, which spell out every name in the format and check every value.
"""
