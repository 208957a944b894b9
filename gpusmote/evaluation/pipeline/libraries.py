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

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from gpusmote.containers import is_instance
from gpusmote.evaluation.pipeline.rows import Params, Rows, is_validation, last_name

#: With ``early_stopping="auto"``, scikit-learn's boosting holds rows out if it has more than these.
_AUTO_STOPPING_ROWS = 10_000
#: The share to hold out where a model has no parameter for it. It is scikit-learn's default.
_SHARE = 0.1


class Validation(NamedTuple):
    """How one model was told to validate itself, and how it can be given rows for that."""

    #: The parameter that turns validation on, and the setting that turns it off.
    parameter: str
    off: str
    #: The share or the count of rows to hold out.
    size: float
    random_state: Any
    #: Whether the model holds rows out by itself if it is given none.
    splits_itself: bool
    #: ``fit(model, rows, params, held, weights)``, or None if the model cannot be given rows.
    fit: Callable[[Any, Rows, Params, Rows, np.ndarray], None] | None


def validation_of(model: Any, params: Params, n_rows: int) -> Validation | None:
    """What the model would do with this many rows and these arguments of ``fit``.

    It is None if the model does not validate, or if the caller has given it rows for that.
    """
    params = {last_name(name): value for name, value in params.items() if value is not None}
    is_frozen = isinstance(model, FrozenEstimator)
    if is_frozen or not hasattr(model, "get_params") or any(map(is_validation, params)):
        return None
    settings = model.get_params(deep=False) | params
    for (module, kind), read in _LIBRARIES.items():
        if is_instance(model, module, kind):
            return read(settings)
    if settings.get("validation_fraction") is None:
        return None
    name = "early_stopping" if "early_stopping" in settings else "n_iter_no_change"
    is_on = n_rows > _AUTO_STOPPING_ROWS if settings.get(name) == "auto" else settings.get(name)
    if not is_on:
        return None
    takes_rows = name == "early_stopping" and has_fit_parameter(model, "X_val")
    return Validation(
        name,
        off="early_stopping=False" if name == "early_stopping" else "n_iter_no_change=None",
        size=settings["validation_fraction"],
        random_state=settings.get("random_state"),
        splits_itself=True,
        fit=_fit_sklearn if takes_rows else None,
    )


@contextlib.contextmanager
def changed(model: Any, **params: Any) -> Iterator[None]:
    """Give the model other parameters for one fit. In a pipeline it is the user's own object."""
    before = {name: getattr(model, name) for name in params}
    model.set_params(**params)
    try:
        yield
    finally:
        model.set_params(**before)


def _fit_sklearn(model: Any, rows: Rows, params: Params, held: Rows, weights: np.ndarray) -> None:
    given = {"X_val": held.X, "y_val": held.y, "sample_weight_val": weights}
    with changed(model, early_stopping=True):
        model.fit(rows.X, rows.y, **params | given)


def _booster(settings: Params, switches: list[str], fit: Any) -> Validation | None:
    """A booster that is told to stop early by one of these parameters, and needs rows for that."""
    name = next((name for name in switches if settings.get(name)), None)
    if name is None:
        return None
    # With no random seed, these libraries still give the same model each time.
    seed = settings.get("random_state") or settings.get("random_seed")
    seed = max(int(seed), 0) if isinstance(seed, numbers.Integral) else 0
    return Validation(name, f"{name}=None", _SHARE, seed, splits_itself=False, fit=fit)


def _xgboost(settings: Params) -> Validation | None:
    callbacks = settings.get("callbacks") or ()
    stops = any(is_instance(one, "xgboost.callback", "EarlyStopping") for one in callbacks)
    return _booster(settings, ["callbacks" if stops else "early_stopping_rounds"], _fit_xgboost)


def _fit_xgboost(model: Any, rows: Rows, params: Params, held: Rows, weights: np.ndarray) -> None:
    given = {"eval_set": [(held.X, held.y)], "sample_weight_eval_set": [weights]}
    model.fit(rows.X, rows.y, **{"verbose": False} | params | given)


def _lightgbm(settings: Params) -> Validation | None:
    names = ["early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"]
    if any(hasattr(one, "stopping_rounds") for one in settings.get("callbacks") or ()):
        names = ["callbacks"]
    return _booster(settings, names, _fit_lightgbm)


def _fit_lightgbm(model: Any, rows: Rows, params: Params, held: Rows, weights: np.ndarray) -> None:
    given = {"eval_set": [(held.X, held.y)], "eval_sample_weight": [weights]}
    with warnings.catch_warnings():
        # LightGBM 4.7 prefers eval_X and eval_y, but does not encode the labels in eval_y.
        warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
        model.fit(rows.X, rows.y, **params | given)


def _catboost(settings: Params) -> Validation | None:
    names = ["eval_fraction", "early_stopping_rounds", "od_wait", "od_pval", "use_best_model"]
    found = _booster(settings, names, _fit_catboost)
    if found is not None and found.parameter == "eval_fraction":
        return found._replace(
            off="eval_fraction=0", size=settings["eval_fraction"], splits_itself=True
        )
    return found


def _fit_catboost(model: Any, rows: Rows, params: Params, held: Rows, weights: np.ndarray) -> None:
    own = model.get_params()
    kinds = ("cat_features", "text_features", "embedding_features")
    columns = {kind: (own | params).get(kind) for kind in kinds}
    pool = importlib.import_module("catboost").Pool(held.X, held.y, weight=weights, **columns)
    # CatBoost takes no eval_set beside eval_fraction. Once it is fitted it refuses set_params, and
    # takes parameters only as it does from a pickle.
    share = {name: own[name] for name in own.keys() & {"eval_fraction"}}
    model.__setstate__(dict.fromkeys(share, 0))
    try:
        model.fit(rows.X, rows.y, **params | {"eval_set": pool})
    finally:
        model.__setstate__(share)


def _skorch(settings: Params) -> Validation | None:
    split = settings["train_split"]
    if not is_instance(split, "skorch.dataset", "ValidSplit"):
        return None
    found = Validation("train_split", "train_split=None", _SHARE, 0, splits_itself=True, fit=None)
    if not isinstance(split.cv, numbers.Real):  # A splitter of the user's chooses its own rows.
        return found
    size = float(split.cv) if float(split.cv) < 1 else 1 / float(split.cv)
    return found._replace(size=size, random_state=split.random_state or 0, fit=_fit_skorch)


def _fit_skorch(model: Any, rows: Rows, params: Params, held: Rows, weights: np.ndarray) -> None:
    # skorch's loss takes no weights, so a row that weighs more is repeated.
    repeats = np.rint(weights / weights[weights > 0].min()).astype(np.int64)
    held = held.take(np.repeat(np.arange(len(held)), repeats))
    dataset = model.get_dataset(held.X, held.y)
    with changed(
        model, train_split=importlib.import_module("skorch.helper").predefined_split(dataset)
    ):
        model.fit(rows.X, rows.y, **params)


#: By the module and the name of its base class, what reads a model's settings.
_LIBRARIES = {
    ("xgboost", "XGBModel"): _xgboost,
    ("lightgbm", "LGBMModel"): _lightgbm,
    ("catboost", "CatBoost"): _catboost,
    ("skorch", "NeuralNet"): _skorch,
}
