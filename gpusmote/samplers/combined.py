"""Over-sampling followed by cleaning (Batista, Prati and Monard, 2004)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from sklearn.base import clone

from gpusmote.containers import is_lazy
from gpusmote.containers.arrays.compiling import never_traced
from gpusmote.core import strategy
from gpusmote.core.plan import Selection
from gpusmote.core.problem import TooFewRows
from gpusmote.core.traits import Traits
from gpusmote.devices import current_call
from gpusmote.errors import Either, Message
from gpusmote.samplers.base import OverSampler, Sampler
from gpusmote.samplers.enn import EditedNearestNeighbours
from gpusmote.samplers.params import (
    SmoteParameters,
    check_params,
    parameter,
    with_parameters,
)
from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.support.common import describe, step_of
from gpusmote.samplers.tomek import TomekLinks

_SHARED = ("device", "engine", "scale", "metric", "exclude", "missing", "n_jobs", "progress")


def fewer_neighbors(step: Any, name: str, n_rows: int) -> str:
    """The code that makes this step anew, changed so that ``n_rows`` are enough for it."""
    change = {name: n_rows - 1} if n_rows > 1 else {"small_classes": "shrink"}
    return " ".join(repr(clone(step).set_params(**change)).split())


@contextlib.contextmanager
def _advice_for(name: str, step: Any) -> Iterator[None]:
    """The user has no parameter of a step's own, so advice must say how to replace the step."""
    try:
        yield
    except TooFewRows as error:
        message, facts = error.args[0], error.args[0].facts
        anew = f"Pass {name}={fewer_neighbors(step, facts['parameter'].name, facts['n_rows'])}."
        # The command's options go to the first step, and none reaches the cleaner.
        option = facts["advice"] if name == "smote" else Message("Use {SMOTE}.")
        error.args = (message.with_facts(advice=Either(anew, option)),)
        raise


@with_parameters
class _Combined(Sampler, SmoteParameters):
    """Runs ``smote``, and then a cleaner of the class ``_cleaner``."""

    smote: Any = parameter(default=None)

    _cleaner: ClassVar[Any]

    def fit(self, X: Any, y: Any) -> Self:
        self._record_first_step(self.make_steps()[0].fit(X, y))
        return self

    @never_traced
    def fit_resample(self, X: Any, y: Any, groups: Any = None) -> tuple[Any, Any]:
        if is_lazy(X):  # The base class says which samplers take Dask collections.
            return super().fit_resample(X, y, groups)
        smote, cleaner = self.make_steps()
        name = self.traits.steps[1]
        metric = smote.cleaning_metric if smote.traits.votes else None
        # If the first step reads the columns, it gives any warning of their roles.
        choose_schema = (smote if smote.traits.votes else cleaner).choose_schema
        schema = None if smote.copies_rows else choose_schema
        with current_call:
            with _advice_for("smote", smote), smote.prepare(X, y, groups=groups) as problem:
                problem.index.has_next_step = cleaner.device != "cpu"
                X, y = problem.solved_by(smote.resample)
            with (
                _advice_for(name, cleaner),
                cleaner.prepare(X, y, schema=schema, metric=metric) as problem,
            ):
                X, y = problem.solved_by(cleaner.resample)
        self._record_first_step(smote)
        setattr(self, name + "_", cleaner)
        self.device_, self.engine_ = cleaner.device_, cleaner.engine_
        if recalls := [step.recall_ for step in (smote, cleaner) if hasattr(step, "recall_")]:
            self.recall_ = min(recalls)
        self.last_plan = Selection(cleaner.sample_indices_, smote.last_plan)
        return X, y

    def make_steps(self) -> list[Any]:
        self.reset()
        name, kind = self.traits.steps[1], self._cleaner
        for step, wanted in (("smote", OverSampler), (name, kind)):
            if not isinstance(getattr(self, step), (wanted, type(None))):
                raise TypeError(
                    f"The {step!r} parameter must be None or a gpusmote {wanted.__name__}; "
                    f"got {describe(getattr(self, step))}."
                )
        shared = {key: getattr(self, key) for key in _SHARED}
        if self.smote is None:
            own = ("sampling_strategy", "random_state", "small_classes")
            smote = SMOTE(**shared, **{key: getattr(self, key) for key in own})
        else:
            if (target := self.smote.traits.target) != "classes":
                raise TypeError(
                    f"{type(self).__name__} cleans classes, but {type(self.smote).__name__} takes "
                    f"a {target} target. Use {type(self.smote).__name__} alone."
                )
            smote = step_of(self, self.smote)
            if smote.traits.measures:
                shared |= {"exclude": smote.exclude, "missing": smote.missing}
                # The cleaner has the over-sampler's distance, unless this sampler names another.
                if self.scale in ("auto", None):
                    shared["scale"] = smote.scale
                if self.metric == "euclidean":
                    shared["metric"] = smote.metric
        given = getattr(self, name)
        cleaner = kind(sampling_strategy="all", **shared) if given is None else step_of(self, given)
        check_params(cleaner)
        return [smote, cleaner]

    def _record_first_step(self, smote: Any) -> None:
        self.smote_ = smote
        for name in ("sampling_strategy_", "n_features_in_", "feature_names_in_"):
            if hasattr(smote, name):
                setattr(self, name, getattr(smote, name))


@with_parameters
class SMOTEENN(_Combined):
    """Over-sample, then remove the rows whose neighbours disagree from all classes.

    Parameters
    ----------
    sampling_strategy, random_state
        As in :class:`SMOTE`. They go to the default steps.
    smote : over-sampler or None, default=None
        Replaces the default ``SMOTE``, and with it ``sampling_strategy``, ``random_state`` and
        ``small_classes``. With ``SMOTENC`` or ``SMOTEN``, cleaning uses their kind of distance.
    enn : EditedNearestNeighbours or None, default=None
        Replaces the default, which cleans all classes with the over-sampler's distance.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`. They go to the default steps.

    Attributes
    ----------
    smote_, enn_ : sampler
        The fitted steps.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> sampler = SMOTEENN(random_state=0)
    >>> X_res, y_res = sampler.fit_resample(X, y)
    >>> bool((y[sampler.provenance_.seed] == y_res).all())
    True
    """

    enn: Any = parameter(default=None)

    traits = Traits(strategy.OVER, steps=("smote", "enn"))
    _cleaner = EditedNearestNeighbours


@with_parameters
class SMOTETomek(_Combined):
    """Over-sample, then remove Tomek links from all classes.

    Parameters
    ----------
    sampling_strategy, random_state
        As in :class:`SMOTE`. They go to the default steps.
    smote : over-sampler or None, default=None
        Replaces the default ``SMOTE``, and with it ``sampling_strategy``, ``random_state`` and
        ``small_classes``. With ``SMOTENC`` or ``SMOTEN``, cleaning uses their kind of distance.
    tomek : TomekLinks or None, default=None
        Replaces the default, which cleans all classes with the over-sampler's distance.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`. They go to the default steps.

    Attributes
    ----------
    smote_, tomek_ : sampler
        The fitted steps.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> sampler = SMOTETomek(random_state=0)
    >>> X_res, y_res = sampler.fit_resample(X, y)
    >>> bool((y[sampler.provenance_.seed] == y_res).all())
    True
    """

    tomek: Any = parameter(default=None)

    traits = Traits(strategy.OVER, steps=("smote", "tomek"))
    _cleaner = TomekLinks
