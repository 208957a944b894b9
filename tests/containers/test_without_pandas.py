"""The Arrow paths need no pandas, which pyarrow imports behind several of its methods."""

import subprocess
import sys

import pytest

pytest.importorskip("pyarrow")

SCRIPT = """
import sys
from decimal import Decimal


class NoPandas:
    def find_spec(self, name, path, target=None):
        if name == "pandas":
            raise ModuleNotFoundError(name)


sys.meta_path.insert(0, NoPandas())
import numpy as np
import pyarrow as pa

import gpusmote as g

rng, y = np.random.default_rng(0), np.arange(60) % 4 == 0
ticks = rng.integers(0, 10**12, 60)
kinds = ["f2", "f4", "i1", "u8", "?", "M8[ns]", "m8[ns]"]
table = pa.table(
    {kind: (ticks if "ns" in kind else ticks % 7).astype(kind) for kind in kinds}
    | {
        "zoned": pa.array(ticks, pa.timestamp("ns", "UTC"), mask=ticks % 5 == 0),
        "clock": pa.array(ticks, pa.time64("ns")),
        "price": [Decimal(int(tick % 999)) / 100 for tick in ticks],
        "vector": rng.normal(size=(60, 3)).tolist(),
        "town": rng.choice(["Ayr", "Ely"], 60),
    }
)
sampler = g.SMOTE(missing="keep", random_state=0)
made, _ = sampler.fit_resample(table, pa.array(y))
assert len(made) == 90 and made[:60] == table
assert pa.concat_tables(X for X, _ in sampler.batches(table, y, 32, shuffle=False)) == made
for name in table.column_names:
    pair = pa.table({"x": rng.normal(size=60), name: table[name]})
    assert name in g.report(sampler, pair, y).to_html()
dates = pa.array(y + 10**18, pa.timestamp("ns"))
assert len(sampler.fit_resample(table, dates)[1]) == 90
assert "pandas" not in sys.modules
"""


def test_every_type_of_column_is_resampled_served_and_reported():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
