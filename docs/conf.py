"""The settings of the documentation site, which `make docs` builds."""

project = "fairchecks"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
autodoc_typehints = "none"
myst_heading_anchors = 3
napoleon_use_ivar = True
# Some examples are CSV files, for which Pygments has no lexer.
suppress_warnings = ["misc.highlighting_failure"]
