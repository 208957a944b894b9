"""Which optional libraries a test needs.

A test or a module says so with ``pytest.mark.needs("torch")``, and is skipped where one is missing.
A test that needs a framework also gets the mark ``framework``, by which ``make test-frameworks``
selects it.
"""

import importlib.util

import pytest

FRAMEWORKS = {
    "catboost",
    "dask",
    "datasets",
    "jax",
    "keras",
    "lightgbm",
    "lightning",
    "nbclient",
    "onnxruntime",
    "skl2onnx",
    "skops",
    "skorch",
    "torch",
    "transformers",
    "xgboost",
}


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*modules): skipped unless these are installed")
    config.addinivalue_line("markers", "framework: needs a framework (added automatically)")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        needed = {name for mark in item.iter_markers("needs") for name in mark.args}
        if needed & FRAMEWORKS:
            item.add_marker("framework")
        if missing := sorted(name for name in needed if importlib.util.find_spec(name) is None):
            item.add_marker(pytest.mark.skip(reason=f"needs {', '.join(missing)}"))
