"""What a user, and a user's subclass, sees of the declared parameters."""

import dataclasses
import inspect
import re

import pytest
from sklearn.base import clone

import gpusmote as g
from gpusmote.samplers.base import OverSampler, Sampler
from tests.samplers.helpers import blobs

NAMES = [name for name in g.__all__ if name[0].isupper()]
KINDS = [getattr(g, name) for name in NAMES if issubclass(getattr(g, name), Sampler)]
each_kind = pytest.mark.parametrize("kind", KINDS)


def spelled(kind):
    """The names in a signature, with a star before those that are keyword-only."""
    bare = [
        p.replace(default=p.empty, annotation=p.empty)
        for p in inspect.signature(kind).parameters.values()
    ]
    return str(inspect.Signature(bare))


def test_signatures_have_imbalanced_learns_parameters_first():
    rest = "exclude, missing, small_classes, n_jobs, progress)"
    common = "sampling_strategy, random_state, k_neighbors, device, engine"
    assert spelled(g.SMOTE) == f"(*, {common}, scale, metric, {rest}"
    assert (
        spelled(g.SMOTENC)
        == f"(categorical_features, *, categorical_encoder, {common}, scale, {rest}"
    )
    assert spelled(g.RandomUnderSampler) == (
        "(*, sampling_strategy, random_state, replacement, device, n_jobs, progress)"
    )


@each_kind
def test_a_constructor_only_stores_its_parameters(kind):
    given = {name: object() for name in inspect.signature(kind).parameters}
    sampler = kind(**given)
    assert vars(sampler) == sampler.get_params() == given
    with pytest.raises(TypeError, match="unexpected keyword argument 'k_neighbours'"):
        kind(**given, k_neighbours=3)


@each_kind
def test_a_docstring_lists_each_parameter_in_order(kind):
    section = re.search(r"Parameters\n-+\n(.*?)\n\n", inspect.getdoc(kind), re.DOTALL)[1]
    heads = [line.partition(" : ")[0] for line in section.splitlines() if line[0] != " "]
    assert ", ".join(heads).split(", ") == list(inspect.signature(kind).parameters)


def test_a_sampler_is_an_ordinary_estimator():
    sampler = g.SMOTE(k_neighbors=3)
    assert repr(sampler) == "SMOTE(k_neighbors=3)"
    assert len({sampler, clone(sampler)}) == 2
    # Dask would hash a dataclass by its fields, and so miss its fit and a subclass's parameters.
    assert not dataclasses.is_dataclass(sampler)


def test_a_subclass_offers_a_shared_parameter_by_storing_it():
    class Own(OverSampler):
        def __init__(self, sampling_strategy="auto", missing="raise"):
            self.sampling_strategy = sampling_strategy
            self.missing = missing

        def class_plans(self, problem, wanted):
            return []

    assert clone(Own(missing="keep")).get_params() == {
        "sampling_strategy": "auto",
        "missing": "keep",
    }
    with pytest.raises(ValueError, match="'missing' parameter of Own must be one of"):
        Own(missing="drop").fit(*blobs())


@pytest.mark.parametrize("hook", ["_fit_resample", "_generate_samples", "_make_samples"])
@pytest.mark.parametrize("base", [g.SMOTE, g.TomekLinks, g.SMOTEENN, g.FunctionSampler])
def test_a_private_hook_of_imbalanced_learn_is_refused(base, hook):
    sampler = type("Mine", (base,), {hook: lambda self, *args: args})()
    with pytest.raises(TypeError, match=f"Mine overrides .* {hook},.*override fit_resample"):
        sampler.fit_resample(*blobs())


def test_overriding_fit_resample_works_as_advised():
    class Halved(g.SMOTE):
        def fit_resample(self, X, y):
            return super().fit_resample(X / 2, y)

    X, y = blobs()
    assert (Halved().fit_resample(X, y)[0][: len(X)] == X / 2).all()
