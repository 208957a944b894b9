"""Containers that the package does not know: Arrow streams, and the smallest ``Frame``."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import gpusmote as g
from gpusmote.containers.frames.base import TEXT, Frame, Storage
from gpusmote.containers.frames.table import FrameTable
from gpusmote.devices import Cpu

pa = pytest.importorskip("pyarrow")

Y = np.arange(60) % 4 == 0


def columns():
    rng = np.random.default_rng(0)
    return {"x": rng.normal(size=60), "n": np.arange(60), "city": rng.choice(["Oslo", "Lima"], 60)}


class DictFrame(Frame):
    """A dict of NumPy arrays."""

    def __init__(self, data):
        self.names, self.arrays, self.device = list(data), list(data.values()), Cpu()
        self.shape = len(self.arrays[0]), len(data)

    def column(self, position):
        return self.arrays[position]

    def storage(self, position):
        dtype = self.arrays[position].dtype
        return Storage.of_numbers(dtype.name) if dtype.kind in "biuf" else TEXT

    def read(self, position):
        return self.arrays[position], None

    def write(self, position, values):
        return values

    def codes(self, position):
        levels, codes = np.unique(self.arrays[position], return_inverse=True)
        return codes, len(levels)

    def pick(self, column, rows, extra=None):
        return (column if extra is None else np.append(column, extra))[rows]

    def join(self, columns):
        return dict(zip(self.names, columns, strict=True))


@pytest.mark.parametrize(
    "sampler",
    [g.SMOTE(), g.SMOTENC("auto"), g.ClusterCentroids(), g.RandomUnderSampler()],
    ids=repr,
)
def test_a_frame_needs_three_attributes_and_seven_methods(sampler):
    expected, _ = sampler.set_params(random_state=0).fit_resample(pa.table(columns()), Y)
    made, _ = sampler.fit_resample(FrameTable(DictFrame(columns())), Y)
    assert pa.table(made) == expected


class Stream:
    def __init__(self, data):
        self.data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self.data.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("sampler", [g.SMOTE(), g.SMOTEENN(), g.RandomUnderSampler()], ids=repr)
@pytest.mark.parametrize("source", ["reader", "duckdb"])
def test_a_stream_comes_back_as_an_arrow_table(source, sampler):
    table = pa.table(columns())
    X = table.to_reader(25) if source == "reader" else pytest.importorskip(source).from_arrow(table)
    made, y = sampler.set_params(random_state=0).fit_resample(X, Stream(pa.chunked_array([Y])))
    expected, y_expected = sampler.fit_resample(table, Y)
    assert made == expected
    assert_array_equal(y.to_numpy(), y_expected)


@pytest.mark.parametrize("sampler", [g.SMOTE(), g.SMOTENC("auto"), g.RandomOverSampler()], ids=repr)
def test_the_categories_and_text_that_polars_streams(sampler):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(columns()).with_columns(kind=pl.col("city").cast(pl.Categorical))
    expected, _ = sampler.set_params(random_state=0).fit_resample(frame, Y)
    made, _ = sampler.fit_resample(Stream(frame), Y)
    assert made.schema == pa.table(frame).schema
    assert made.to_pydict() == expected.to_dict(as_series=False)


def test_a_classifier_trains_on_a_stream():
    table = pa.table(columns()).drop_columns("city")
    model = g.ResampledClassifier(g.SMOTE(random_state=0), LogisticRegression())
    assert_array_equal(clone(model).fit(table.to_reader(), Y).coef_, model.fit(table, Y).coef_)
