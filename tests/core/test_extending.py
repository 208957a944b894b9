"""What a new method gets from the core: any range of steps, its own rules, and other targets."""

import dataclasses
import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpusmote import ADASYN, SMOTE, BorderlineSMOTE
from gpusmote.core import votes
from gpusmote.core.plan import ClassPlan
from gpusmote.core.target import Target
from gpusmote.devices import Cpu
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


class Ranges(Target):
    """Numbers under and over 1, which are interpolated."""

    def __init__(self, table):
        codes = (table.label_values().ravel() > 1).astype(np.uint8)
        super().__init__(table, np.array(["low", "high"]), codes)

    def plan_for_y(self, plan):
        return plan


class LabelSets(Target):
    """The rows that have each label, which overlap. A seed and its neighbours vote."""

    def __init__(self, table):
        self._flags = table.label_values()
        super().__init__(table, np.arange(table.n_features), self._flags.argmax(axis=1))
        self.counts = self._flags.sum(axis=0)
        table.declare(range(table.n_features), "LabelSets")

    def rows(self, code):
        return np.flatnonzero(self._flags[:, code])

    def plan_for_y(self, plan):
        donors = votes.count(Cpu(), self._flags, plan.tables, plan.tables.seeds, seed_votes=True)
        return dataclasses.replace(plan, donors=donors)


def with_target(method, target, **params):
    return type("Method", (method,), {"read_target": staticmethod(target)})(
        random_state=0, **params
    )


def assert_batches_agree(sampler, X, y, whole):
    batches = sampler.batches(X, y, 7, shuffle=False)
    for found, expected in zip(zip(*batches, strict=True), whole, strict=True):
        assert same_bits(np.concatenate(found), np.asarray(expected))


@pytest.mark.parametrize("method", [SMOTE, ADASYN])
@pytest.mark.parametrize("library", ["numpy", "pandas", "polars", "pyarrow"])
def test_a_number_as_the_target_takes_its_rows_step(method, library):
    X, _ = blobs()
    values = X[:, 0] + X[:, 1] - 1
    kind = "Series" if library in ("pandas", "polars") else "array"
    y = getattr(pytest.importorskip(library), kind)(values)
    sampler = with_target(method, Ranges)
    X_res, y_res = sampler.fit_resample(X, y)
    assert type(y_res) is type(y)
    y_res = np.asarray(y_res)
    assert (y_res > 1).sum() == (y_res <= 1).sum() == (values <= 1).sum()
    assert_allclose(y_res, X_res[:, 0] + X_res[:, 1] - 1, atol=1e-12)
    assert_batches_agree(sampler, X, y, (X_res, y_res))
    batches = sampler.batches(X, y, 50)
    batches.set_epoch(3)
    for rows, numbers in batches:
        assert_allclose(numbers, rows[:, 0] + rows[:, 1] - 1, atol=1e-12)


def test_label_sets_as_the_target_are_voted_on():
    X, _ = blobs()
    y = (X[:, :3] > [-1, 1, 1.2]).astype(np.int32)
    sampler = with_target(SMOTE, LabelSets, k_neighbors=4, sampling_strategy={2: 150})
    X_res, y_res = sampler.fit_resample(X, y)
    pool, seeds = np.flatnonzero(y[:, 2]), children(sampler)[0]
    voters = pool[((X[seeds, None] - X[pool]) ** 2).sum(axis=2).argsort(axis=1)[:, :5]]
    assert_array_equal(y_res, np.vstack([y, y[voters].sum(axis=1) > 2]))
    assert y_res[:, 2].sum() == 150 and (y_res[len(y) :] != y[seeds]).any()
    assert_batches_agree(sampler, X, y, (X_res, y_res))
