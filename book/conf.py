"""Sphinx's settings, for every edition."""

project = html_title = "statelab"
extensions = ["myst_parser", "book.extension"]
locale_dirs = ["locale"]
smartquotes = False  # it would turn the -- of an option into a dash
suppress_warnings = ["misc.highlighting_failure"]  # a cell's first line may be a %%magic

myst_all_links_external = True  # book.extension resolves them, as they are written for the repository
myst_heading_anchors = 6

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_copy_source = html_show_copyright = html_show_sphinx = html_use_index = False
pygments_style, pygments_dark_style = "a11y-light", "github-dark"
