"""The tour notebook runs, and shows what its text says."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.needs("nbclient")

nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
TOUR = Path(__file__).parents[1] / "examples" / "tour.ipynb"


def test_the_tour_runs(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(TOUR, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    html = "".join(data.get("text/html", "") for data in shown)
    assert "Dominant column" in html and "worst area" in html
    assert "tuned threshold" in html
    assert sum("image/png" in data for data in shown) == 2
