"""Saved models: a zip file of arrays and JSON. ``docs/saving.md`` defines the format."""
