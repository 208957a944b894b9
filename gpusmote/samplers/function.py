"""A sampler made of a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from gpusmote.containers import is_instance
from gpusmote.samplers.params import parameter, with_parameters
from gpusmote.samplers.support.hooks import refuse_private_hooks
from gpusmote.samplers.support.tags import sampler_tags


@with_parameters
class FunctionSampler(OneToOneFeatureMixin, BaseEstimator):
    """Resample with a function of your own, such as one that drops outliers in a pipeline's fit.

    It cannot know where the function's rows come from, so it has no ``provenance_``.

    Parameters
    ----------
    func : callable or None, default=None
        Takes X, y and ``kw_args``, and returns the new X and y. None changes nothing, and under
        ``validate=False`` it returns X and y themselves.
    accept_sparse : bool, default=True
        Whether validation lets sparse X through.
    kw_args : dict or None, default=None
        Further arguments of ``func``, by name.
    validate : bool, default=True
        Whether ``func`` gets finite numbers and class labels in NumPy or SciPy arrays. Its result
        then returns to pandas or to lists, if those came in. With False nothing is converted, so
        X may hold text or be on a GPU, and y may be any target.

    Examples
    --------
    >>> def without_outliers(X, y, limit):
    ...     is_kept = abs(X).max(axis=1) < limit
    ...     return X[is_kept], y[is_kept]
    >>> sampler = FunctionSampler(func=without_outliers, kw_args={"limit": 5})
    >>> sampler.fit_resample([[1.0], [9.0], [2.0]], [0, 0, 1])
    ([[1.0], [2.0]], [0, 1])
    """

    func: Callable[..., Any] | None = parameter(default=None)
    accept_sparse: bool = parameter(default=True)
    kw_args: dict[str, Any] | None = parameter(default=None)
    validate: bool = parameter(default=True)

    #: imbalanced-learn's ensembles read this of any sampler that they are given.
    _sampling_type: ClassVar[str] = "bypass"
    sampling_strategy = "auto"

    def fit(self, X: Any, y: Any) -> Self:
        """Check the parameters and the data. The function is not called."""
        self._checked(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, ...]:
        """What ``func`` makes of X and y."""
        rows, labels = self._checked(X, y)
        is_one_hot = self.validate and labels.ndim == 2
        output: tuple[Any, ...] = rows, (labels.argmax(axis=1) if is_one_hot else labels)
        if self.func is not None:
            output = self.func(*output, **(self.kw_args or {}))
        elif self.validate:  # Validation may have returned the user's own arrays.
            output = tuple(array.copy() for array in output)
        if not self.validate:
            return output
        new_rows, new_labels, *rest = output
        if is_one_hot:
            new_labels = np.eye(labels.shape[1], dtype=labels.dtype)[new_labels]
        return _like(X, new_rows), _like(y, new_labels), *rest

    def _checked(self, X: Any, y: Any) -> tuple[Any, Any]:
        refuse_private_hooks(self)
        if not (self.func is None or callable(self.func)):
            raise ValueError(
                "The 'func' parameter of FunctionSampler must be None or callable; "
                f"got {self.func!r}."
            )
        self.sampling_strategy_ = self.sampling_strategy
        if not self.validate:
            return X, y
        check_classification_targets(y)
        formats = ["csr", "csc"] if self.accept_sparse else False
        X, y = validate_data(self, X, y, accept_sparse=formats, multi_output=True)
        if y.ndim == 2 and y.shape[1] == 1:
            return X, y.ravel()
        if y.ndim == 2 and (y.sum(axis=1) != 1).any():
            raise ValueError("Multilabel and multioutput targets need validate=False.")
        return X, y.toarray() if sparse.issparse(y) else y

    def __sklearn_tags__(self) -> Tags:
        return sampler_tags(nan=not self.validate, sample_indices=False)


def _like(given: Any, array: Any) -> Any:
    """An array as a list or a pandas object, if ``given`` is one."""
    if isinstance(given, list):
        return np.asarray(array).tolist()
    if is_instance(given, "pandas", "Series"):
        return type(given)(array, name=given.name, dtype=given.dtype)
    if not is_instance(given, "pandas", "DataFrame"):
        return array
    build = type(given).sparse.from_spmatrix if sparse.issparse(array) else type(given)
    return build(array, columns=given.columns).astype(given.dtypes)
