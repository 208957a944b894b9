"""The same data and seed give the same page."""

import numpy as np
import pytest

from gpusmote import SMOTE, report

pl = pytest.importorskip("polars")


def test_levels_that_tie_keep_their_order_in_polars():
    rows = np.arange(200)
    X = pl.DataFrame({"x": np.sin(rows), "town": [f"town {row % 40}" for row in rows]})
    pages = {report(SMOTE(random_state=0), X, rows < 80).to_html() for _ in range(3)}
    assert len(pages) == 1
