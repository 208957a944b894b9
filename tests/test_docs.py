"""The code in the README, the docs and the docstrings runs, and the links lead somewhere."""

import doctest
import importlib
import re

import pytest

import gpusmote
from tests.pages import ROOT, code_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_page(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for code in code_blocks(page):
        exec(compile(code, page.name, "exec"), namespace)


def with_needs(page):
    imported = re.findall(r"^(?:import|from) (\w+)", "".join(code_blocks(page)), re.M)
    return pytest.param(page, marks=pytest.mark.needs(*imported), id=page.name)


@pytest.mark.parametrize("page", [with_needs(page) for page in PAGES if code_blocks(page)])
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    run_page(page, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", gpusmote.__all__)
def test_a_public_name_is_in_the_reference_and_its_examples_run(name):
    assert name in (ROOT / "docs" / "reference.rst").read_text("utf-8").split()
    assert not doctest.testmod(importlib.import_module(getattr(gpusmote, name).__module__)).failed
