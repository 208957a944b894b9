"""compare on a Hugging Face dataset."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from gpusmote import compare

pytestmark = pytest.mark.needs("datasets")

datasets = pytest.importorskip("datasets")


def test_the_labels_of_a_dataset_are_not_a_feature():
    X, y = np.random.default_rng(0).normal(size=(200, 4)), (np.arange(200) % 5 == 0) * 1
    ds = datasets.Dataset.from_dict({"embedding": X.tolist(), "label": y.tolist()})
    expected = compare(LogisticRegression(), X, y, cv=2).to_dict()
    for rows in (ds, ds["embedding"]):
        assert compare(LogisticRegression(), rows, ds["label"], cv=2).to_dict() == expected
    assert compare(LogisticRegression(), ds, y, cv=2).to_dict() == expected


def test_a_dataset_of_plain_columns():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), (np.arange(200) % 5 == 0) * 1
    ds = datasets.Dataset.from_dict({"a": X[:, 0], "label": y, "b": X[:, 1]})
    expected = compare(LogisticRegression(), X, y, cv=2).to_dict()
    assert compare(LogisticRegression(), ds, ds["label"], cv=2).to_dict() == expected
    with pytest.raises(TypeError, match=r"X\.to_pandas\(\), without the column of labels"):
        compare(LogisticRegression(), ds.add_column("town", ["Ayr", "Ely"] * 100), y)
