"""A table of people, and a pipeline that encodes it."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

pd = pytest.importorskip("pandas")


def people(n=240):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 60, n), "hours": rng.normal(size=n)})
    X = X.assign(job=rng.choice(list("abcdefg"), n), town=rng.choice(["Ayr", "Ely", "Rye"], n))
    return X, 1 * (X["hours"] + (X["job"] == "a") + rng.normal(size=n) > 1.5).to_numpy()


def encoding_pipeline(columns=("job", "town")):
    columns = make_column_transformer((OneHotEncoder(), list(columns)), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression(max_iter=1000))
