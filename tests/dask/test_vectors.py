"""Columns of vectors give the single-machine rows."""

import numpy as np
import pytest

import gpusmote as g

from .helpers import assert_as_on_one_machine, dask, data, dd, in_parts, pd

pytestmark = pytest.mark.needs("dask")

pa = pytest.importorskip("pyarrow")


def arrow(dtype):
    return lambda X: pd.array(X.tolist(), pd.ArrowDtype(dtype))


COLUMNS = {
    "arrays": list,
    "lists": np.ndarray.tolist,
    "arrow lists": arrow(pa.list_(pa.float32())),
    "fixed lists": arrow(pa.list_(pa.float32(), 8)),
    "tensors": lambda X: pd.arrays.ArrowExtensionArray(
        pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 2, 4))
    ),
}
MAKERS = {
    "SMOTE": lambda: g.SMOTE(random_state=0, metric="cosine", exclude="tokens", scale="standard"),
    "SMOTENC": lambda: g.SMOTENC(["side"], random_state=0, exclude="tokens"),
    "copies": lambda: g.RandomOverSampler(random_state=0),
    "fewer": lambda: g.RandomUnderSampler(random_state=0),
}


def embedded(kind):
    X, y = data(dtype=np.float32)
    table = pd.DataFrame({"age": X[:, 0] % 7, "vector": COLUMNS[kind](X)})
    table["side"] = np.where(X[:, 1] > 0, "left", "right")
    table["tokens"] = [list(range(i % 40)) for i in range(len(y))]
    return table, y


@pytest.mark.parametrize(
    ("kind", "name"),
    [*((kind, "SMOTE") for kind in COLUMNS), *(("arrays", n) for n in [*MAKERS][1:])],
)
def test_vectors_beside_other_columns(kind, name):
    X, y = embedded(kind)
    assert_as_on_one_machine(X, y, in_parts(X, [0, 0, 150, 151, 405]), y, MAKERS[name])


def test_shrinkage_of_vectors():
    X, y = embedded("arrays")
    X = X[["age", "vector"]]
    assert_as_on_one_machine(
        X,
        y,
        in_parts(X, [0, 150, 405]),
        y,
        lambda: g.RandomOverSampler(random_state=0, shrinkage=1),
    )


@pytest.mark.parametrize("options", [{}, {"dtype_backend": "pyarrow"}])
def test_vectors_from_parquet_on_a_cluster(options, client, tmp_path):
    X, y = embedded("arrays")
    for start in (0, 250):
        X.assign(y=y)[start : start + 250].to_parquet(tmp_path / f"{start}.parquet")
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.read_parquet(tmp_path, **options)
    X, y = table.drop(columns="y"), table["y"]
    assert_as_on_one_machine(X.compute(), y.compute(), X, y, MAKERS["SMOTE"])


@pytest.mark.parametrize("row", [0, 333])
@pytest.mark.parametrize(("cell", "words"), [(None, "missing vector"), (np.ones(3), "length 3")])
def test_a_faulty_vector_is_named_by_its_row_in_the_whole(cell, words, row):
    X, y = embedded("arrays")
    X.at[row, "vector"] = cell
    spread = in_parts(X, [0, 150, 405])
    with pytest.raises(ValueError, match=f"'vector'.*{words} in row {row}[.,].*exclude"):
        g.SMOTE(exclude="tokens").fit_resample(spread, y)
    assert_as_on_one_machine(
        X, y, spread, y, lambda: g.SMOTE(random_state=0, exclude=["tokens", "vector"])
    )
