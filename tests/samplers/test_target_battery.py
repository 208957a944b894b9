"""The promises of the shared battery, for the samplers whose y is not a class."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from gpusmote import SMOTEENN
from tests.samplers.battery import CONTAINERS, X, library, plain
from tests.samplers.helpers import same_bits
from tests.samplers.targets import METHODS, TARGETS, make, reference

for target in TARGETS.values():
    target.flags.writeable = False
LABELS = list("vwxyz")


def frame(y, dtype=None):
    return library("pandas").DataFrame(y, columns=LABELS).astype(dtype or y.dtype)


def sparse_frame(y, dtype, fill=0):
    return frame(y.astype(dtype), library("pandas").SparseDtype(dtype, fill))


Y_CONTAINERS = {
    "SMOTER": {
        "column": lambda y: y[:, None],
        "strided": lambda y: np.repeat(y, 2)[::2],
        "list": lambda y: y.tolist(),
        "object": lambda y: y.astype(object),
        "sparse": lambda y: sparse.csr_array(y[:, None]),
        "series": lambda y: library("pandas").Series(y, np.arange(len(y))[::-1], name="price"),
        "nullable": lambda y: library("pandas").Series(y, dtype="Float64"),
        "frame": lambda y: library("pandas").DataFrame({"price": y}),
        "polars": lambda y: library("polars").Series("price", y),
        "pyarrow": lambda y: library("pyarrow").array(y),
    },
    "MLSMOTE": {
        "bool": lambda y: y.astype(bool),
        "float16": lambda y: y.astype(np.float16),
        "big-endian": lambda y: y.astype(">i2"),
        "fortran": np.asfortranarray,
        "strided": lambda y: np.repeat(y, 2, axis=1)[:, ::2],
        "list": lambda y: y.tolist(),
        "object": lambda y: y.astype(object),
        "csr_matrix": sparse.csr_matrix,
        "csc_array": lambda y: sparse.csc_array(y.astype(bool)),
        "coo_array": lambda y: sparse.coo_array(y.astype(np.float32)),
        "lil_matrix": sparse.lil_matrix,
        "pandas": frame,
        "pandas_mixed": lambda y: frame(y, {"v": bool, "w": "Int8", "x": "boolean", "y": float}),
        "pandas_sparse": lambda y: sparse_frame(y, np.uint8),
        "pandas_sparse_bool": lambda y: sparse_frame(y, bool, False),
        "pandas_sparse_ones": lambda y: sparse_frame(y, np.int64, 1),
        "polars": lambda y: library("polars").DataFrame(y.astype(bool), LABELS),
        "pyarrow": lambda y: library("pyarrow").table(list(y.T), LABELS),
    },
}
Y_CASES = [(name, container) for name, some in Y_CONTAINERS.items() for container in some]


def form(data):
    """The type of a container, with its columns' names and dtypes."""
    names = ("dtype", "dtypes", "schema", "name")
    return type(data), np.shape(data)[1:], [str(getattr(data, name, None)) for name in names]


@pytest.mark.parametrize("name", METHODS)
def test_a_pickle_and_a_clone_give_the_same_rows(name):
    *output, sampler = reference(name)
    loaded = pickle.loads(pickle.dumps(sampler))
    assert all(map(same_bits, loaded.provenance_, sampler.provenance_))
    for other in (loaded, clone(sampler).set_params(n_jobs=1)):
        assert all(map(same_bits, other.fit_resample(X, TARGETS[name] * 1.0), output))


@pytest.mark.parametrize("name", METHODS)
def test_cleaning_does_not_take_its_target_for_classes(name):
    with pytest.raises(TypeError, match=f"Use {name} alone"):
        SMOTEENN(smote=make(name)).fit_resample(X, TARGETS[name].round())


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", METHODS)
def test_the_container_of_x_comes_back_with_the_same_bits(name, container):
    X_in = CONTAINERS[container]()[0]
    X_res, y_res = make(name).fit_resample(X_in, TARGETS[name])
    assert form(X_res) == form(X_in)
    assert same_bits(plain(X_res, float), reference(name)[0])
    assert same_bits(plain(y_res, float), reference(name)[1])


@pytest.mark.parametrize(("name", "container"), Y_CASES)
def test_the_container_of_y_comes_back_whole_and_in_batches(name, container):
    y = Y_CONTAINERS[name][container](TARGETS[name])
    before, expected = copy.deepcopy(y), reference(name)[1]
    y_res = make(name).fit_resample(X, y)[1]
    assert form(y_res) == form(y) and same_bits(plain(y_res, float), expected)

    batches = make(name).batches(X, y, 50, shuffle=False)
    for served in (pickle.loads(pickle.dumps(batches, protocol=5)), batches):
        parts = [part for _, part in served]
        assert all(form(part) == form(y) for part in parts)
        assert same_bits(np.concatenate([plain(part, float) for part in parts]), expected)
    assert same_bits(plain(y, float), plain(before, float))


@pytest.mark.parametrize(("name", "container"), Y_CASES)
def test_with_nothing_to_add_the_data_comes_back_unchanged(name, container):
    y = Y_CONTAINERS[name][container](TARGETS[name])
    X_res, y_res = make(name, sampling_strategy="0%").fit_resample(X, y)
    assert same_bits(X_res, X) and form(y_res) == form(y)
    assert same_bits(plain(y_res, float), plain(y, float))


@pytest.mark.parametrize("name", METHODS)
def test_text_ids_and_gaps_in_x_leave_y_its_own_rule(name):
    table = library("pandas").DataFrame(X).assign(unit="cm", id=1000 * np.arange(len(X)), gaps=1.0)
    table.loc[::2, "gaps"] = np.nan
    sampler = make(name, exclude=["id"], missing="keep", scale=None)
    X_res, y_res = sampler.fit_resample(table, TARGETS[name])
    # No added column tells rows apart, so the neighbours are those of X.
    assert same_bits(plain(X_res.iloc[:, :4], float), reference(name)[0])
    assert same_bits(plain(y_res, float), reference(name)[1])
    seeds = table.take(sampler.provenance_.seed).reset_index(drop=True)
    assert X_res.iloc[:, 4:].equals(seeds.iloc[:, 4:])


@pytest.mark.parametrize("on_gpu", ["X", "y", "Xy", ""])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", METHODS)
def test_a_gpu_gives_the_same_bits_and_data_stays_where_it_is(name, dtype, on_gpu, cupy):
    given = {"X": X.astype(dtype), "y": TARGETS[name].astype(dtype)}
    given = [cupy.asarray(data) if role in on_gpu else data for role, data in given.items()]
    sampler, (*expected, on_cpu) = make(name, device="cuda"), reference(name, dtype)
    whole = sampler.fit_resample(*given)
    assert sampler.device_.startswith("cuda")
    assert all(map(same_bits, sampler.provenance_, on_cpu.provenance_))
    batches = zip(*sampler.batches(*given, 50, shuffle=False), strict=True)
    for data, made, parts, wanted in zip(given, whole, batches, expected, strict=True):
        assert {type(part) for part in (made, *parts)} == {type(data)}
        assert same_bits(cupy.asnumpy(made), wanted)
        assert same_bits(np.concatenate([cupy.asnumpy(part) for part in parts]), wanted)


@pytest.mark.parametrize("name", METHODS)
def test_gpu_data_with_nothing_to_add(name, cupy):
    given = X, TARGETS[name]
    made = make(name, sampling_strategy="0%").fit_resample(*map(cupy.asarray, given))
    assert all(map(same_bits, map(cupy.asnumpy, made), given))
