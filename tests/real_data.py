"""Public data sets as numbers, from a folder that is not part of the project."""

import numpy as np
import pytest

_FILES = {
    "adult": ("adult.data", {"header": None, "skipinitialspace": True}),
    "mammography": ("mammography.csv", {"header": None}),
    "phoneme": ("phoneme.csv", {"header": None}),
    "satimage": ("sat.trn", {"sep": r"\s+", "header": None, "skiprows": 1}),
    "shuttle": ("shuttle.csv.gz", {}),
    "wine": ("winequality-white.csv", {"header": None}),
}
NAMES = list(_FILES)


def frames(name, folder):
    """The features and the labels as pandas reads them, text included."""
    pd, (file, options) = pytest.importorskip("pandas"), _FILES[name]
    frame = pd.read_csv(folder / file, **options)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def load(name, folder):
    """The features, with categories one-hot, and the codes of the labels."""
    pd, (X, y) = pytest.importorskip("pandas"), frames(name, folder)
    X = pd.get_dummies(X).to_numpy(float)
    return np.ascontiguousarray(X), pd.factorize(y, sort=True)[0]
