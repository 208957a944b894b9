"""Tables whose columns have several roles, in each container."""

import numpy as np
import pytest

import gpusmote as g
from tests.dependencies import optional

pa = pytest.importorskip("pyarrow")
pd = optional("pandas")
N = 80
Y = (np.arange(N) % 4 == 0).astype(int)


def customers():
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "amount": rng.normal(size=N),
            "customer_id": rng.permutation(N) * 1000,
            "zip": rng.choice([10115, 20095, 80331], N),
            "session_uuid": [f"s{i}x" for i in range(N)],
            "visits": rng.integers(0, 1000, N),
            "risk_id": rng.random(N),
            "state_id": rng.random(N) < 0.5,
            "city": rng.choice(["Oslo", "Lima"], N),
        }
    )


def by_hand(**parameters):
    """The rows that the rule should give, from a table whose names say nothing."""
    table = customers()
    plain = table.to_pandas().astype({"zip": "category"}).set_axis(list("abcdefgh"), axis=1)
    made, _ = g.SMOTE(exclude=["b", "d"], random_state=0, **parameters).fit_resample(plain, Y)
    return made.set_axis(table.column_names, axis=1).to_dict("list")


def cells(made):
    return pa.table(made).to_pydict()


class Stream:
    """A container that has nothing but Arrow's stream interface, and can be read only once."""

    def __init__(self, table):
        self.reader = table.to_reader(max_chunksize=30)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


CONTAINERS = {
    "arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pytest.importorskip("polars").from_arrow(table),
    "stream": Stream,
}


def tokenised(ragged):
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 9, N)
    masks = [[1] * n + [0] * (0 if ragged else 8 - n) for n in lengths]
    return pa.table(
        {
            "input_ids": [(rng.integers(1, 30_000, len(mask)) * mask).tolist() for mask in masks],
            "attention_mask": masks,
            "is_special": [[not token for token in mask] for mask in masks],
            "ner_tags": [rng.integers(0, 9, len(mask)).tolist() for mask in masks],
        }
    )


WINDOWS = np.random.default_rng(0).normal(size=(N, 5, 3))
