"""Models that note what they are fitted on."""

from typing import ClassVar

import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
)
from sklearn.utils.validation import has_fit_parameter


class Spy(DummyClassifier):
    """Notes every X that it is fitted on."""

    seen: ClassVar[list] = []

    def fit(self, X, y):
        self.seen.append(X)
        return super().fit(X, y)


needs_x_val = pytest.mark.skipif(
    not has_fit_parameter(HistGradientBoostingClassifier, "X_val"), reason="needs scikit-learn 1.7"
)


class Boosting(HistGradientBoostingClassifier):
    """Notes what each fit is given."""

    fits: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None, *, X_val=None, y_val=None, sample_weight_val=None):
        held = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        self.fits.append({"X": X, "y": y, "sample_weight": sample_weight, "model": self, **held})
        return super().fit(X, y, sample_weight, **held)
