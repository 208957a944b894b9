"""The default SVM of ``SVMSMOTE`` for sparse data that stores many of its cells."""

from __future__ import annotations

from typing import Any, Self

from scipy import sparse
from sklearn.svm import SVC


def _dense(X: Any) -> Any:
    return X.toarray() if sparse.issparse(X) else X


class DenseSVC(SVC):
    """An ``SVC`` that makes sparse rows dense: libsvm's sparse products are much slower."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return super().fit(_dense(X), y, sample_weight)

    def predict(self, X: Any) -> Any:
        return super().predict(_dense(X))

    def decision_function(self, X: Any) -> Any:
        return super().decision_function(_dense(X))
