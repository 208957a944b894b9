"""`batches` on mixed and incomplete tables, and for targets that are not classes."""

import pickle

import numpy as np
import pytest

from gpusmote import ADASYN, SMOTE
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.smoter import SMOTER
from tests.training.helpers import X, y

pa = pytest.importorskip("pyarrow")
pl = pytest.importorskip("polars")

TARGETS = {
    SMOTE: y,
    ADASYN: y,
    SMOTER: np.exp(X[:, 0] / 15.0, dtype=float),
    MLSMOTE: np.stack([X[:, 0] > 0, X[:, 1] > 0, y == 2], axis=1).astype(int),
}
TABLE = pa.table(
    {
        "id": np.arange(len(y)) * 1000,
        "gaps": pa.array(X[:, 0], mask=X[:, 1] > 20),
        "city": [f"c{level}" for level in X[:, 3]],
        "vector": pa.array(X[:, 1:3].tolist(), pa.list_(pa.float32(), 2)),
        "tokens": [list(range(row % 4)) for row in range(len(y))],
    }
)
LIBRARIES = {
    "arrow": (TABLE, pa.Table.to_pylist),
    "polars": (pl.from_arrow(TABLE), pl.DataFrame.to_dicts),
    "pandas": (TABLE.to_pandas(), lambda frame: pa.Table.from_pandas(frame).to_pylist()),
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("method", TARGETS)
def test_batches_equal_fit_resample_and_survive_pickling_and_resuming(method, library):
    (table, records), target = LIBRARIES[library], TARGETS[method]
    sampler = method(exclude=["id", "tokens"], missing="keep", random_state=0)

    def rows(batches):
        return [row for a, b in batches for row in zip(records(a), b.tolist(), strict=True)]

    batches, resumed = (sampler.batches(table, target, 64, shuffle=False) for _ in range(2))
    first = rows(batches)
    assert first == rows([sampler.fit_resample(table, target)])
    copy = pickle.loads(pickle.dumps(batches))
    resumed.load_state_dict(batches.state_dict())
    assert rows(batches) == rows(copy) == rows(resumed) != first


@pytest.mark.parametrize("library", ["arrow", "polars"])
def test_batches_are_cut_from_one_block(library):
    columns = {"a": X[:, 0] / 2, "city": TABLE["city"]}
    table = pa.table(columns) if library == "arrow" else pl.DataFrame(pa.table(columns))
    batches = [rows["a"].to_numpy() for rows, _ in SMOTE().batches(table, y, 16)]
    starts = [batch.ctypes.data for batch in batches]
    assert len(batches) > 5 and set(np.diff(starts)) == {batches[0].nbytes}
