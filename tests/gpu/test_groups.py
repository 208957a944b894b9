"""Groups on a GPU never rule out a row within reach, however the products round."""

import numpy as np
import pytest

from gpusmote.devices import Cpu, Features, kernels
from gpusmote.devices.discovery import open_gpu
from gpusmote.neighbors import dense_space
from gpusmote.neighbors.engines.fused import Fused
from gpusmote.neighbors.gpu import pruning as gpu_pruning
from tests.neighbors.searching import search
from tests.reference import awkward, nearest

N, GROUPS = 600, 23


def listed(X, dtype, spread=None):
    """For each row, asked alone: whether its list has its nearest rows, and its share of all."""
    squares = ((X[:, None] - X) ** 2).sum(axis=2)
    reach = np.sort(squares, axis=1)[:, 2]
    device = open_gpu(None, Cpu())
    with device.scope():
        spread = spread or float(np.abs(X).max())
        space = dense_space(device, Features(device.upload(X)), spread)
        origin, index = device.xp.zeros(X.shape[1]), device.xp.arange(len(X))
        groups = gpu_pruning.GpuGroups(Fused(device, dtype), space, origin, len(X), GROUPS).groups()
        edges = np.array([0, len(X)])
        jobs = groups.needed_jobs(index, edges, None, index, device.upload(reach), 1)
        order, found = device.download(groups.order), np.zeros(squares.shape, bool)
        for query, spans in jobs.each():
            for start, stop in spans:
                found[query, order[start:stop]] = True
    return (found | (squares > reach[:, None])).all(axis=1), found.mean(axis=1)


def far_from_the_origin(dtype):
    """Rows on a line, where margins leave nothing to spare, so far out that rounding decides."""
    offset = 0.003 / np.sqrt(np.finfo(dtype).eps.item())
    return np.random.default_rng(0).random((N, 1)) + offset, None


def nearly_flushed(dtype):
    """Rows whose scaled products lie around the least normal number."""
    size = 2 * np.sqrt(np.finfo(dtype).tiny.item())
    return np.random.default_rng(0).random((N, 2)) * size, 2.0**12


@pytest.mark.parametrize(
    ("rows", "dtype", "term"),
    [(far_from_the_origin, "f4", 0), (far_from_the_origin, "f8", 0), (nearly_flushed, "f4", 1)],
)
def test_the_allowance_is_enough_and_is_needed(cupy, monkeypatch, rows, dtype, term):
    X, spread = rows(dtype)
    assert listed(X, dtype, spread)[0].all()

    allowance = gpu_pruning._allowance

    def too_small(*args):
        terms = list(allowance(*args))
        terms[term] /= 1024
        return terms

    monkeypatch.setattr(gpu_pruning, "_allowance", too_small)
    assert not listed(X, dtype, spread)[0].all()


@pytest.mark.parametrize("size", [1e-50, 1, 1e100])
def test_float32_prunes_as_well_as_float64_beside_far_rows(cupy, size):
    X = np.random.default_rng(0).random((N, 3))
    X[::10] += 1e6
    is_near = X[:, 0] < 1
    (complete, single), (_, double) = (listed(X * size, dtype) for dtype in ("f4", "f8"))
    assert complete.all() and single[is_near].mean() < 1.1 * double[is_near].mean() < 0.3


def test_rows_that_need_float64_are_grouped_in_it(cupy, large, pruned, monkeypatch):
    X = awkward("noise", 800, 3) + 1e4 * awkward("noise", 8, 3).astype(float).repeat(100, axis=0)
    load, names = kernels.kernel, set()
    monkeypatch.setattr(kernels, "kernel", lambda name, *args: names.add(name) or load(name, *args))
    monkeypatch.setattr("gpusmote.neighbors.search.certificate._MOST_GAP_WIDTHS", 0)
    monkeypatch.setattr(Fused, "prefers_long_lists", False)
    assert (search(cupy.asarray(X), 5, engine="native") == nearest(X, 5)).all()
    assert {"needs<double>", "shortlist<double>"} <= names
