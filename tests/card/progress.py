"""A pytest plugin that saves the results before and after each test, so an abort loses only one."""

import sys

from .running import write

_KEPT_CHARACTERS, _MOST_EXPLAINED = 1500, 20


def pytest_addoption(parser):
    parser.addoption("--progress", metavar="FILE", help="keep the results so far in this JSON file")
    parser.addoption("--without-faiss", action="store_true", help="act as if FAISS were missing")


def pytest_configure(config):
    config.pluginmanager.register(_Progress(config.getoption("--progress")))
    if config.getoption("--without-faiss"):
        sys.modules["faiss"] = None


class _Progress:
    def __init__(self, path):
        self._path = path
        self._results = {"selected": 0, "passed": 0, "skipped": 0, "failures": {}, "running": None}

    def _save(self, **changes):
        self._results |= changes
        write(self._path, self._results)

    def _note_failure(self, report):
        failures = self._results["failures"]
        is_explained = len(failures) < _MOST_EXPLAINED
        failures[report.nodeid] = report.longreprtext[-_KEPT_CHARACTERS:] if is_explained else ""

    def pytest_collectreport(self, report):
        if report.failed:
            self._note_failure(report)

    def pytest_collection_finish(self, session):
        self._save(selected=len(session.items))

    def pytest_runtest_logstart(self, nodeid):
        self._save(running=nodeid)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self._note_failure(report)
        elif report.skipped or report.when == "call":
            self._results[report.outcome] += 1

    def pytest_runtest_logfinish(self):
        self._save(running=None)
