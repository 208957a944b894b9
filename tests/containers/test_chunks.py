"""Columns in many chunks, as Parquet files and Hugging Face datasets give them."""

import numpy as np
import pytest

from gpusmote import SMOTE, RandomOverSampler, RandomUnderSampler

pa, pd, pl = map(pytest.importorskip, ["pyarrow", "pandas", "polars"])
from gpusmote.containers.frames import arrow_rows  # noqa: E402

LIBRARIES = {
    "arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "pandas in Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(table, rechunk=False),
}
SAMPLERS = [
    SMOTE(exclude=["text", "tokens", "image"], missing="keep", random_state=0),
    RandomOverSampler(random_state=0),
    RandomUnderSampler(random_state=0),
]


def documents(n=90):
    """A table in one chunk, whose small class has the long texts, and its labels."""
    rng, y = np.random.default_rng(0), (np.arange(n) % 9 == 0) * 1
    columns = {
        "x": rng.normal(size=n),
        "text": [None if row == 5 else f"row {row}" + "!" * 300 * y[row] for row in range(n)],
        "count": pa.array(np.arange(n), mask=np.arange(n) % 7 == 0),
        "tokens": [[row] * (1 + row % 3) for row in range(n)],
        "image": [{"bytes": bytes([row]) * 20} for row in range(n)],
        "z": rng.normal(size=n),
    }
    return pa.table(columns), y


def in_chunks(table, rows=7):
    return pa.Table.from_batches(table.to_batches(rows))


def cells(frame):
    return (frame.to_arrow() if isinstance(frame, pl.DataFrame) else pa.table(frame)).to_pydict()


@pytest.mark.parametrize("chunk_bytes", [100, 10**6])
@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: type(sampler).__name__)
@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_chunks_change_no_row(convert, sampler, chunk_bytes, monkeypatch):
    def outputs(X):
        yield sampler.fit_resample(X, y)[0]
        if hasattr(sampler, "batches"):
            yield from (rows for rows, _ in sampler.batches(X, y, 64))

    table, y = documents()
    expected = list(outputs(convert(table)))
    monkeypatch.setattr(arrow_rows, "CHUNK_BYTES", chunk_bytes)
    for found, rows in zip(outputs(convert(in_chunks(table))), expected, strict=True):
        assert cells(found) == cells(rows)
        assert not isinstance(rows, pd.DataFrame) or found.dtypes.equals(rows.dtypes)


@pytest.mark.parametrize("sampler", SAMPLERS[:2], ids=["SMOTE", "copies"])
def test_text_that_outgrows_one_chunk_is_given_in_several(sampler, monkeypatch):
    monkeypatch.setattr(arrow_rows, "CHUNK_BYTES", 5000)
    out, _ = sampler.fit_resample(*documents())
    assert out["text"].nbytes > 25_000 and max(c.nbytes for c in out["text"].chunks) < 6000


@pytest.mark.parametrize("sampler", SAMPLERS[:2], ids=["SMOTE", "copies"])
@pytest.mark.parametrize("library", ["arrow", "pandas in Arrow"])
def test_a_batch_does_not_copy_whole_columns(library, sampler):
    table, y = documents(180)
    X = LIBRARIES[library](in_chunks(pa.concat_tables([table] * 20), 100))
    batches = iter(sampler.batches(X, np.tile(y, 20), 4))
    next(batches)
    # The pool only ever counts up.
    before = pa.default_memory_pool().total_bytes_allocated()
    next(batches)
    assert pa.default_memory_pool().total_bytes_allocated() - before < 8 * len(X)
