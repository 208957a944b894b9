"""Which samplers Dask takes follows from their traits."""

import re

import numpy as np
import pytest

import gpusmote
from gpusmote import SMOTE
from gpusmote.core.plan import ClassPlan
from gpusmote.samplers.base import Sampler

from .helpers import dask, data, lazy

pytestmark = pytest.mark.needs("dask")


class Variant(SMOTE):
    """Makes each class's rows from its two halves, and steps beyond the neighbour."""

    def class_plans(self, problem, wanted):
        for code, count in wanted.items():
            halves = np.array_split(problem.target.rows(code), 2)
            for rows, share in zip(halves, (count // 2, count - count // 2), strict=True):
                yield ClassPlan(code, share, rows, rows, 3, step_range=(1, 1.5))


@pytest.mark.parametrize("is_split", [False, True])
def test_a_subclass_of_smote_runs_with_its_own_rule(is_split, monkeypatch):
    if is_split:
        monkeypatch.setattr("gpusmote.dask.classes._GROUP_BYTES", 1)
    X, y = data()
    sampler = Variant(random_state=0)
    found = dask.compute(*sampler.fit_resample(*lazy(X, y)))
    assert sampler.provenance_.step[len(X) :].min() > 1
    for got, expected in zip(found, Variant(random_state=0).fit_resample(X, y), strict=True):
        assert np.array_equal(got, expected)


@pytest.mark.parametrize(
    ("look", "message"),
    [
        (lambda problem, rows: problem.count_other_class(rows, "k", 3), "within a class"),
        (lambda problem, rows: problem.distance.values(rows), "not in memory"),
        (lambda problem, rows: problem.deviations(0), "not in memory"),
    ],
)
def test_a_subclass_that_needs_more_than_its_traits_say_is_refused(look, message):
    class Nosy(SMOTE):
        def class_plans(self, problem, wanted):
            look(problem, problem.rows_of(wanted))
            return super().class_plans(problem, wanted)

    with pytest.raises(TypeError, match=message):
        Nosy().fit_resample(*lazy(*data()))


TAKEN = {"SMOTE", "SMOTENC", "SMOTEN", "SMOTER", "MLSMOTE"}
TAKEN |= {"RandomOverSampler", "RandomUnderSampler"}
SAMPLERS = {
    name
    for name in gpusmote.__all__
    if isinstance(kind := getattr(gpusmote, name), type) and issubclass(kind, Sampler)
}


@pytest.mark.parametrize("name", sorted(SAMPLERS - TAKEN))
def test_other_samplers_refuse_without_computing_and_say_what_works(name):
    X, y = lazy(*data())
    sampler = getattr(gpusmote, name)()
    with (
        dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")),
        pytest.raises(TypeError, match=r"Dask collection.*\.compute\(\)") as caught,
    ):
        sampler.fit_resample(X, y)
    assert str(caught.value).startswith(f"{name} cannot")
    advised = TAKEN.intersection(re.findall(r"\w+", str(caught.value)))
    assert advised
    for other in advised & {"SMOTE", "RandomOverSampler", "RandomUnderSampler"}:
        assert dask.is_dask_collection(getattr(gpusmote, other)().fit_resample(X, y)[0])


def test_seeds_of_another_class_are_refused():
    class Borrowing(SMOTE):
        def class_plans(self, problem, wanted):
            return [ClassPlan(code, n, problem.target.rows(0)) for code, n in wanted.items()]

    with pytest.raises(TypeError, match="its seed's class"):
        Borrowing().fit_resample(*lazy(*data()))
