"""Shares the arguments of a pipeline's ``fit`` among its steps, by name or by metadata routing."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, ClassVar, Self

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from gpusmote import migration
from gpusmote.evaluation.pipeline.nested import is_sampler, without_samplers
from gpusmote.evaluation.pipeline.rows import Params, split_params

#: For each method of a step, its arguments.
Calls = dict[str, Params]
#: Another name for ``groups``. Without metadata routing a search keeps ``groups`` for its splitter,
#: and passes any other argument on to its estimator. The space keeps it apart from a step's name.
INNER_GROUPS = "inner splits__groups"
_FITTING = ("fit", "fit_transform", "fit_predict")


class KeepsGroups(BaseEstimator):
    """The base of gpusmote's models. ``fit`` keeps ``groups`` whole in the splits that it makes."""

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}
    #: Whether a split without groups is an error. A grouped ``compare`` sets it on its models.
    needs_groups = False

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if self.needs_groups:
            copy.needs_groups = True
        return copy

    def __getstate__(self) -> dict[str, Any]:
        return migration.numbered(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migration.upgraded(state, self))


def missing_groups() -> ValueError:
    return ValueError(
        "This model was scored by compare(groups=...), and splits its rows while it is fitted. "
        "Call fit(X, y, groups=groups). For a search or cross_validate to pass the groups on, call "
        "sklearn.set_config(enable_metadata_routing=True)."
    )


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def add_samplers(router: MetadataRouter, steps: list[tuple[str, Any]]) -> MetadataRouter:
    """Add the requests that the samplers among these steps make for ``fit_resample``."""
    for name, step in steps:
        if is_sampler(step):
            # scikit-learn knows of that method only once imbalanced-learn has told it, so our
            # samplers make their requests for ``fit``.
            is_known = hasattr(step, "set_fit_resample_request") and not hasattr(step, "traits")
            methods = MethodMapping()
            for caller in _FITTING:
                methods.add(caller=caller, callee="fit_resample" if is_known else "fit")
            router.add(method_mapping=methods, **{name: step})
    return router


def route(pipeline: Pipeline, caller: str, params: Params) -> list[Calls]:
    """Each step's share of the arguments of one of the pipeline's fitting methods."""
    calls: dict[str, Calls] = {}
    for name, _ in pipeline.steps:
        own, params = split_params(params, name)
        calls[name] = defaultdict(dict, {method: dict(own) for method in _FITTING})
    # The pipeline itself uses the groups, so no step has to.
    for_steps = {key: params[key] for key in params if key not in ("groups", INNER_GROUPS)}

    if is_routing() and params:
        router = add_samplers(without_samplers(pipeline).get_metadata_routing(), pipeline.steps)
        router.validate_metadata(method=caller, params=for_steps)
        for method in {caller, "transform", caller.removeprefix("fit_")}:
            routed = router.route_params(caller=method, params=params)
            for name, own in calls.items():
                for callee, arguments in routed.get(name, {}).items():
                    own[callee].update(arguments)
    elif for_steps:
        key = next(iter(for_steps))
        raise ValueError(
            f"Pipeline.fit does not accept the {key} parameter. Put the name of a step before it, "
            f"as in {pipeline.steps[-1][0]}__{key.partition('__')[2] or key}."
        )
    for own in calls.values():
        own["fit_resample"] = own["fit"] | own["fit_resample"]
    return list(calls.values())
