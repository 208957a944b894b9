"""Which optional libraries a test needs.

A test or a module says so with ``pytest.mark.needs("torch")``, and is skipped where one is missing.
A test that needs a framework also gets the mark ``framework``, by which ``make test-frameworks``
selects it.

A library that ``make test`` installs needs no mark: a test or a module is skipped when its own code
fails to import one. When gpusmote's code fails to, the test fails, since that is a hidden need.
"""

import contextlib
import importlib.util
import traceback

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
# `make test` has these, and the stacks or a machine with a GPU may not.
USUAL = {
    "cuda",
    "cupy",
    "duckdb",
    "faiss",
    "hypothesis",
    "imblearn",
    "matplotlib",
    "ml_dtypes",
    "moto",
    "numba",
    "pandas",
    "polars",
    "pyarrow",
}


class _Missing:
    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_"):  # pytest looks at each global of a module while it collects.
            raise AttributeError(attribute)
        pytest.skip(f"needs {self._name}", allow_module_level=True)


def optional(name):
    """A module, or if it is missing, a stand-in that skips only the tests that use it."""
    is_installed = importlib.util.find_spec(name.partition(".")[0])
    return importlib.import_module(name) if is_installed else _Missing(name)


def _library_missed_by_a_test(error):
    """The usual library whose absence caused an error, unless gpusmote's code imported it."""
    while error:
        modules = [
            f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__)
        ]
        if any(name.startswith("gpusmote") for name in modules):
            return None
        if isinstance(error, ModuleNotFoundError) and error.name in USUAL:
            return error.name
        error = error.__cause__
    return None


@contextlib.contextmanager
def _skipping_what_is_missing():
    try:
        yield
    except Exception as error:
        if name := _library_missed_by_a_test(error):
            pytest.skip(f"needs {name}", allow_module_level=True)
        raise


class _Module(pytest.Module):
    def collect(self):
        with _skipping_what_is_missing():
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _skipping_what_is_missing():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _skipping_what_is_missing():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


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
