"""Sphinx settings. Build with ``sphinx-build docs site``."""

project = "gpuclust"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
autodoc_typehints = "none"
myst_heading_anchors = 3
napoleon_use_ivar = True
html_theme_options = {"page_width": "1200px"}
