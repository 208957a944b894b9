"""What a new method gets from the core: any range of steps, and its own rules."""

import dataclasses
import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

from gpusmote import SMOTE, BorderlineSMOTE
from gpusmote.core.plan import ClassPlan
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.cleaning import Cleaner
from gpusmote.samplers.params import one_of
from tests.samplers.helpers import blend, blobs, children, same_bits


def stepping(step_range, **params):
    class Stepping(SMOTE):
        def class_plans(self, problem, wanted):
            for plan in super().class_plans(problem, wanted):
                yield dataclasses.replace(plan, step_range=step_range)

    return Stepping(**{"random_state": 0, "sampling_strategy": {1: 900, 2: 900}} | params)


def by_pair(seeds, neighbors):
    low = neighbors - seeds / 7
    return low, low + 0.25


@pytest.mark.parametrize("ends", [(0.25, 0.5), (1, 3), (-2, -1), (0.5, -0.5), (0, 0), (1, 1)])
def test_steps_fill_their_range(ends):
    (X, y), sampler = blobs(), stepping(ends)
    X_res, _ = sampler.fit_resample(X, y)
    step = children(sampler)[2]
    assert min(ends) <= step.min() and step.max() <= max(ends)
    assert_allclose(np.quantile(step, [0, 0.5, 1]), np.linspace(*sorted(ends), 3), atol=0.06)
    assert same_bits(X_res[: len(X)], X) and not sampler.provenance_.step[: len(X)].any()
    assert_allclose(X_res, blend(X, sampler.provenance_), atol=1e-12)


@pytest.mark.parametrize("random_state", [0, np.random.RandomState(0)])
def test_each_pair_has_its_own_range(random_state):
    sampler = stepping(by_pair, random_state=random_state)
    sampler.fit_resample(*blobs())
    seed, neighbor, step = children(sampler)
    low, high = by_pair(seed, neighbor)
    assert ((low < step) & (step < high)).all()


def test_a_range_holds_in_every_epoch_and_in_a_pickled_plan():
    (X, y), sampler = blobs(), stepping(by_pair)
    whole, _ = sampler.fit_resample(X, y)
    loaded = SMOTE()
    loaded.last_plan = sampler.last_plan
    assert_array_equal(pickle.loads(pickle.dumps(loaded)).provenance_, sampler.provenance_)
    batches = sampler.batches(X, y, 500, shuffle=False)
    assert same_bits(np.concatenate([rows for rows, _ in batches]), whole)
    seed, neighbor, step, is_new = batches.provenance()
    assert (np.abs(step - by_pair(seed, neighbor)[0] - 0.125) < 0.125)[is_new].all()
    second = np.concatenate([rows for rows, _ in batches])
    assert_allclose(second, X[seed] + step[:, None] * (X[neighbor] - X[seed]), atol=1e-12)


def test_a_checkpoint_tells_ranges_of_one_width_apart():
    state = stepping((1, 2)).batches(*blobs(), 50).state_dict()
    with pytest.raises(ValueError, match="saved for other rows"):
        stepping((0, 1)).batches(*blobs(), 50).load_state_dict(state)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
def test_a_range_has_the_same_bits_on_a_gpu(cupy, dtype):
    X, y = blobs()
    X = (20 * X).astype(dtype)
    expected, _ = stepping(by_pair, device="cpu").fit_resample(X, y)
    assert same_bits(stepping(by_pair).fit_resample(cupy.asarray(X), y)[0].get(), expected)
    assert same_bits(stepping(by_pair, device="cuda").fit_resample(X, y)[0], expected)


def test_a_range_must_be_finite():
    with pytest.raises(ValueError, match="must be finite"):
        stepping((0, np.nan)).fit_resample(*blobs())


def test_a_plan_must_have_seeds():
    class Seedless(SMOTE):
        def class_plans(self, problem, wanted):
            return [ClassPlan(1, 5, np.empty(0, np.int64))]

    with pytest.raises(ValueError, match="plan for class 1 has no seeds"):
        Seedless().fit_resample(*blobs())


def test_a_rule_belongs_to_its_class():
    class Free(SMOTE):
        def __init__(self, kind="geometric", k_neighbors=5):
            super().__init__(k_neighbors=k_neighbors)
            self.kind = kind

    class Strict(Free):
        parameter_rules: ClassVar = {"kind": one_of("geometric")}

    Free(kind="any").fit(*blobs())
    Strict().fit(*blobs())
    for sampler, message in [
        (Strict(kind="any"), "must be one of 'geometric'"),
        (Strict(k_neighbors=0), "must be a positive int"),
        (BorderlineSMOTE(kind="geometric"), "must be one of 'borderline-1'"),
    ]:
        with pytest.raises(ValueError, match=message):
            sampler.fit(*blobs())


@pytest.mark.parametrize("base", [UnderSampler, Cleaner])
def test_a_mask_is_not_taken_for_row_numbers(base):
    def mask(self, problem):
        return problem.target.codes > 0

    rule = "rejected_rows" if base is Cleaner else "rows_to_keep"
    sampler = type("Masking", (base,), {rule: mask, "sampling_strategy": "auto"})()
    with pytest.raises(TypeError, match=f"{rule} must return row numbers"):
        sampler.fit_resample(*blobs())


def test_a_rule_may_ask_for_distances_with_an_object_or_among_too_few_rows():
    X, y = blobs()
    with SMOTE().prepare(X, y) as problem:
        rows = problem.target.rows(1)
        for pool, k, shape in ((rows, 99, (20, 19)), (rows[:1], 5, (1, 0))):
            assert [a.shape for a in problem.kneighbors(pool, pool, k, True)] == [shape] * 2
        expected = problem.kneighbors(rows, rows, 3, True)
        found = problem.kneighbors(rows, rows, NearestNeighbors(n_neighbors=4), True)
        np.testing.assert_allclose(found, expected)


def test_a_structured_array_is_refused_with_advice_that_works():
    X, y = blobs()
    records = np.rec.fromarrays(X.T)
    with pytest.raises(TypeError, match=r"Pass pandas.DataFrame\(X\)"):
        SMOTE().fit_resample(records, y)
    assert len(SMOTE().fit_resample(pytest.importorskip("pandas").DataFrame(records), y)[0]) == 210
