"""The pages whose code needs torch, JAX or Dask."""

import pytest

from tests.test_docs import PAGES, needs_frameworks, run_page


@pytest.mark.parametrize("page", [p for p in PAGES if needs_frameworks(p)], ids=lambda p: p.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    run_page(page, tmp_path, monkeypatch)
