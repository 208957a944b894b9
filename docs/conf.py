"""Sphinx's settings. Build the site with ``make docs``.

The source folder is the repository's root, so a relative link leads to the same page on the site as
in the repository. The README is the front page.
"""

import shutil
from pathlib import Path

import gpusmote

project = "gpusmote"
release = gpusmote.__version__

extensions = [
    "myst_nb",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinxarg.ext",
]
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/**",
    "benchmarks/README.md",
    "benchmarks/results/*.md",
    "examples/tour.ipynb",
]
exclude_patterns = [".*", "build", "docs/templates"]
templates_path = [str(Path(__file__).with_name("templates"))]

myst_heading_anchors = 3
myst_ref_domains = ["py", "std"]
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300

autodoc_mock_imports = ["torch"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
# A class's page shows these methods, where it has them. The others are for the package's own use.
autosummary_context = {
    "public_methods": [
        "fit",
        "fit_resample",
        "batches",
        "fit_transform",
        "fit_predict",
        "to_sklearn",
        "set_fit_resample_request",
        "to_dict",
        "to_frame",
        "to_html",
        "plot",
        "set_epoch",
        "state_dict",
        "load_state_dict",
        "provenance",
        "trainer_callback",
        "forward",
    ]
}

html_theme = "pydata_sphinx_theme"
html_title = f"gpusmote {release}"
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"README": []}
html_theme_options = {"header_links_before_dropdown": 6}

#: The pages under each page, in the site's menus. In the pages themselves these would be clutter.
CONTENTS = {
    "README": [
        "docs/guides",
        "docs/reference",
        "docs/performance",
        "Contributing <docs/architecture>",
        "CHANGELOG",
    ],
    "docs/performance": ["/benchmarks/README", "/benchmarks/results/*"],
}


def add_contents(app, name, source):
    if name in CONTENTS:
        source[0] += "\n```{toctree}\n:hidden:\n:glob:\n\n" + "\n".join(CONTENTS[name]) + "\n```\n"


def add_index(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
