"""Small calls that together launch every kernel, and give the CPU's bits. The sanitizer runs them.

A template counts once for each shape of its code: the search kernels in all their forms, and those
that only move rows in one number type.
"""

from typing import Any, NamedTuple

import numpy as np
import pytest
from sklearn.base import clone

from gpusmote import SMOTE, SMOTENC, CondensedNearestNeighbour, NearMiss, RandomOverSampler
from gpusmote.devices.kernels import C_TYPES, INSTANCES
from tests.gpu.watching import assert_same_bits, before_each_launch
from tests.reference import awkward, imbalanced


class Call(NamedTuple):
    kernels: str
    sampler: Any
    rows: np.ndarray
    fixtures: tuple[str, ...] = ()


def noise(columns):
    return awkward("noise", 450, columns)


def with_gaps(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


def far_clusters():
    return awkward("noise", 1600, 3) + 1e4 * awkward("noise", 8, 3).astype(float).repeat(200, 0)


NATIVE, TENSOR = (SMOTE(engine=name, random_state=0) for name in ("native", "tensor"))
CALLS = {
    "small": Call("scan others draw interpolate gather take", NATIVE, noise(5)),
    "scaled": Call("deviations extent", SMOTE(scale="standard", random_state=0), noise(5)),
    "cosine": Call("cosine_factor adjust", SMOTE(metric="cosine", random_state=0), noise(5)),
    "gaps": Call("keep_gaps", SMOTE(missing="keep", random_state=0), with_gaps(noise(5))),
    "categories": Call(
        "find_levels share_levels vote copy_categories",
        SMOTENC([1, 3], random_state=0),
        noise(5).round(),
    ),
    "condensed": Call("in_turn", CondensedNearestNeighbour(random_state=0), noise(3)),
    "near misses": Call("distances", NearMiss(), noise(3)),
    "duplicates": Call("equal_rows expand", NATIVE, awkward("two values", 450, 5), ("large",)),
    "native": Call("centre place shortlist<float> merge aim certify", NATIVE, noise(5), ("large",)),
    "pruned": Call(
        "recentre<float> assign<float> needs<float> untag",
        NATIVE,
        awkward("clusters", 1600, 5),
        ("large", "pruned"),
    ),
    "pruned in float64": Call(
        "recentre<double> assign<double> needs<double> shortlist<double>",
        NATIVE,
        far_clusters(),
        ("large", "pruned", "float64"),
    ),
    **{
        f"{columns} columns": Call(kernel, TENSOR, noise(columns), ("large",))
        for columns, kernel in [
            *((16 * steps - 5, f"tensor<{steps}>") for steps in (2, 4, 6, 8)),
            (150, "tensor_wide<2>"),
        ]
    },
}
SHUFFLING_KERNELS = "shuffle untag"


def counted_as(instance):
    name = instance.partition("<")[0]
    for_every_type = any(other.startswith(f"{name}<{C_TYPES['uint8']}") for other in instances())
    return name if for_every_type else instance


def instances():
    return [instance for listed in INSTANCES.values() for instance in listed]


@pytest.fixture
def launched(cupy, monkeypatch):
    names = set()
    before_each_launch(cupy, monkeypatch, lambda name: names.add(counted_as(name)))
    return names


@pytest.fixture
def float64(cupy, monkeypatch):
    """Rows that float32 cannot rank go straight to float64."""
    monkeypatch.setattr("gpusmote.neighbors.search.certificate._MOST_GAP_WIDTHS", 0)
    monkeypatch.setattr("gpusmote.neighbors.engines.fused.Fused.prefers_long_lists", False)


def test_no_kernel_is_left_out():
    named = " ".join([SHUFFLING_KERNELS, *(call.kernels for call in CALLS.values())])
    assert set(named.split()) == set(map(counted_as, instances()))


@pytest.mark.filterwarnings("ignore:SMOTENC's vote")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_launches_its_kernels(cupy, launched, request, call):
    X, y = call.rows, np.arange(len(call.rows)) % 3 == 0
    sampler = clone(call.sampler)
    expected = clone(sampler).set_params(device="cpu", engine="auto").fit_resample(X, y)
    for name in call.fixtures:
        request.getfixturevalue(name)
    assert_same_bits(sampler.fit_resample(cupy.asarray(X), cupy.asarray(y)), expected)
    assert set(call.kernels.split()) - launched == set()


def test_an_epoch_launches_its_kernels(cupy, launched):
    X, y = imbalanced()
    sampler = RandomOverSampler(random_state=0)
    expected = next(iter(sampler.batches(X, y, 64)))
    assert_same_bits(next(iter(sampler.batches(cupy.asarray(X), cupy.asarray(y), 64))), expected)
    assert set(SHUFFLING_KERNELS.split()) - launched == set()
