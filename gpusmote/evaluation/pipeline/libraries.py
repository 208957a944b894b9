"""Each library's words for validating a model while it trains.

A library is recognised only if it has been imported, so none of them is a dependency.
"""

from __future__ import annotations

import contextlib
import importlib
import numbers
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sklearn.utils.validation import has_fit_parameter

from gpusmote.containers import is_instance
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.rows import Params, Rows, last_name

#: With ``early_stopping="auto"``, scikit-learn's boosting holds rows out if it has more than these.
_AUTO_STOPPING_ROWS = 10_000
#: The share to hold out where a model has no parameter for it. It is scikit-learn's default.
_SHARE = 0.1


class Validation(NamedTuple):
    """How one model was told to validate itself, and how it can be given rows for that."""

    #: The setting that turns validation off, as in "early_stopping=False".
    off: str
    #: The share or the count of rows to hold out.
    size: float
    random_state: Any
    #: Whether the model holds rows out by itself if it is given none.
    splits_itself: bool
    #: ``fit(model, rows, params, held, held_params)``, or None if the model cannot be given rows.
    fit: Callable[[Any, Rows, Params, Rows, Params], None] | None


def validation_of(model: Any, params: Params) -> Validation | None:
    """What the model would do, given these arguments of ``fit``.

    It is None if the model does not validate, if the caller has given it rows for that, or if it
    leaves the choice to "auto". :func:`auto_decided` makes that choice.
    """
    params = {last_name(name): value for name, value in params.items() if value is not None}
    if not nested.is_trainable(model) or params.keys() & {"X_val", "eval_set", "eval_X"}:
        return None
    settings = model.get_params(deep=False) | params
    for (module, kind), read in _LIBRARIES.items():
        if is_instance(model, module, kind):
            return read(settings)
    name = "early_stopping" if "early_stopping" in settings else "n_iter_no_change"
    if settings.get("validation_fraction") is None or settings.get(name) in (None, False, "auto"):
        return None
    off = "early_stopping=False" if name == "early_stopping" else "n_iter_no_change=None"
    size, seed = settings["validation_fraction"], settings.get("random_state")
    fit = _fit_sklearn if has_fit_parameter(model, "X_val") else None
    return Validation(off, size, seed, splits_itself=True, fit=fit)


def takes_held_rows(model: Any, params: Params) -> bool:
    """Whether a part of it validates on rows that it can be given."""
    found = (validation_of(part, params) for part in nested.parts(model))
    return any(validation and validation.fit for validation in found)


@contextlib.contextmanager
def auto_decided(models: list[Any], original: Rows) -> Iterator[None]:
    """For one fit, turn ``early_stopping="auto"`` into what it means for the original rows."""
    with contextlib.ExitStack() as stack:
        for model in filter(nested.is_trainable, models):
            if model.get_params(deep=False).get("early_stopping") == "auto":
                is_on = len(original) > _AUTO_STOPPING_ROWS
                stack.enter_context(changed(model, early_stopping=is_on))
        yield


@contextlib.contextmanager
def changed(model: Any, **params: Any) -> Iterator[None]:
    """Give the model other parameters for one fit. In a pipeline it is the user's own object."""
    before = {name: getattr(model, name) for name in params}
    model.set_params(**params)
    try:
        yield
    finally:
        model.set_params(**before)


def _fit_sklearn(model: Any, rows: Rows, params: Params, held: Rows, own: Params) -> None:
    given = {"X_val": held.X, "y_val": held.y, "sample_weight_val": own.get("sample_weight")}
    model.fit(rows.X, rows.y, **params | given)


def _eval_set(held: Rows, own: Params, **names: str) -> Params:
    """The held-out rows, and their own share of some arguments under the library's ``names``."""
    given = {new: [own[name]] for name, new in names.items() if own.get(name) is not None}
    return {"eval_set": [(held.X, held.y)], **given}


def _booster(settings: Params, switches: list[str], fit: Any) -> Validation | None:
    """A booster that is told to stop early by one of these parameters, and needs rows for that."""
    name = next((name for name in switches if settings.get(name)), None)
    if name is None:
        return None
    # With no random seed, these libraries still give the same model each time.
    seed = settings.get("random_state") or settings.get("random_seed")
    seed = max(int(seed), 0) if isinstance(seed, numbers.Integral) else 0
    return Validation(f"{name}=None", _SHARE, seed, splits_itself=False, fit=fit)


def _xgboost(settings: Params) -> Validation | None:
    callbacks = settings.get("callbacks") or ()
    stops = any(is_instance(one, "xgboost.callback", "EarlyStopping") for one in callbacks)
    return _booster(settings, ["callbacks" if stops else "early_stopping_rounds"], _fit_xgboost)


def _fit_xgboost(model: Any, rows: Rows, params: Params, held: Rows, own: Params) -> None:
    names = {"sample_weight": "sample_weight_eval_set", "base_margin": "base_margin_eval_set"}
    given = _eval_set(held, own, **names)
    model.fit(rows.X, rows.y, **{"verbose": False} | params | given)


def _lightgbm(settings: Params) -> Validation | None:
    names = ["early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"]
    if any(hasattr(one, "stopping_rounds") for one in settings.get("callbacks") or ()):
        names = ["callbacks"]
    return _booster(settings, names, _fit_lightgbm)


def _fit_lightgbm(model: Any, rows: Rows, params: Params, held: Rows, own: Params) -> None:
    given = _eval_set(held, own, sample_weight="eval_sample_weight", init_score="eval_init_score")
    with warnings.catch_warnings():
        # LightGBM 4.7 prefers eval_X and eval_y, but does not encode the labels in eval_y.
        warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
        model.fit(rows.X, rows.y, **params | given)


def _catboost(settings: Params) -> Validation | None:
    names = ["eval_fraction", "early_stopping_rounds", "od_wait", "od_pval", "use_best_model"]
    found = _booster(settings, names, _fit_catboost)
    if found and (share := settings.get("eval_fraction")):
        return found._replace(off="eval_fraction=0", size=share, splits_itself=True)
    return found


def _fit_catboost(model: Any, rows: Rows, params: Params, held: Rows, own: Params) -> None:
    settings = model.get_params()
    kinds = ("cat_features", "text_features", "embedding_features", "baseline")
    given = {kind: (settings | own).get(kind) for kind in kinds}
    catboost = importlib.import_module("catboost")
    pool = catboost.Pool(held.X, held.y, weight=own.get("sample_weight"), **given)
    # CatBoost refuses an eval_set beside eval_fraction, so that is 0 for this fit. There is no
    # public way to put it back: a fitted model refuses set_params, except from a pickle's state.
    share = {name: settings[name] for name in settings.keys() & {"eval_fraction"}}
    model.__setstate__(dict.fromkeys(share, 0))
    try:
        model.fit(rows.X, rows.y, **params | {"eval_set": pool})
    finally:
        model.__setstate__(share)


def _skorch(settings: Params) -> Validation | None:
    split = settings["train_split"]
    if not is_instance(split, "skorch.dataset", "ValidSplit"):
        return None
    found = Validation("train_split=None", _SHARE, 0, splits_itself=True, fit=None)
    if not isinstance(split.cv, numbers.Real):  # A splitter of the user's chooses its own rows.
        return found
    size = float(split.cv) if float(split.cv) < 1 else 1 / float(split.cv)
    return found._replace(size=size, random_state=split.random_state or 0, fit=_fit_skorch)


def _fit_skorch(model: Any, rows: Rows, params: Params, held: Rows, own: Params) -> None:
    helper = importlib.import_module("skorch.helper")
    with changed(model, train_split=helper.predefined_split(model.get_dataset(held.X, held.y))):
        model.fit(rows.X, rows.y, **params)


#: By the module and the name of its base class, what reads a model's settings.
_LIBRARIES = {
    ("xgboost", "XGBModel"): _xgboost,
    ("lightgbm", "LGBMModel"): _lightgbm,
    ("catboost", "CatBoost"): _catboost,
    ("skorch", "NeuralNet"): _skorch,
}
