"""The report on a Hugging Face dataset is its report on a frame of the same rows."""

import numpy as np
import pytest

from gpusmote import SMOTE, RandomOverSampler, report

pytestmark = pytest.mark.needs("datasets")

datasets = pytest.importorskip("datasets")


@pytest.mark.parametrize("max_rows", [None, 100])
@pytest.mark.parametrize(
    "sampler", [SMOTE(exclude=["tokens"], random_state=0), RandomOverSampler(random_state=0)]
)
def test_a_shuffled_dataset(sampler, max_rows):
    rng = np.random.default_rng(0)
    columns = {
        "embedding": rng.normal(size=(200, 5)),
        "text": [f"mail {i}" for i in range(200)],
        "tokens": [[7] * (1 + i % 3) for i in range(200)],
        "label": np.arange(200) % 4 == 0,
    }
    dataset = datasets.Dataset.from_dict(columns).shuffle(seed=0).select(range(180))
    X, y = dataset.remove_columns("label"), dataset["label"]
    found = report(sampler, X, y, max_rows=max_rows).to_dict()
    assert found == report(sampler, X.to_pandas(), list(y), max_rows=max_rows).to_dict()
