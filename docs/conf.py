"""Sphinx's settings. Build the site with ``make docs``.

The source folder is the repository's root, so a relative link leads to the same page on the site as
in the repository. The README is the front page.
"""

import inspect
import shutil
from pathlib import Path

from sphinx.util.inspect import stringify_signature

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

# Smart quotes would turn --target into a dash, and "auto" into text that cannot be pasted.
smartquotes = False
toc_object_entries_show_parents = "hide"

myst_heading_anchors = 3
myst_ref_domains = ["py", "std"]
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "remove"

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
html_static_path = ["static"]
html_css_files = ["site.css"]
html_theme_options = {
    "header_links_before_dropdown": 6,
    # The notebook's tables need the width.
    "secondary_sidebar_items": {"**": ["page-toc"], "examples/tour": []},
}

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


def class_signature(app, what, name, obj, options, signature, annotation):
    if what != "class":
        return None
    if name.rpartition(".")[2] in ("Batches", "Comparison", "Report"):
        return "", None  # Users are handed these, and never construct them.
    if name.startswith("gpusmote.torch."):
        # The mock of torch's base class would otherwise give (*args, **kwargs).
        _, *parameters = inspect.signature(obj.__init__).parameters.values()
        return stringify_signature(inspect.Signature(parameters), show_annotation=False), None
    return None


def add_index(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-signature", class_signature)
    app.connect("build-finished", add_index)
