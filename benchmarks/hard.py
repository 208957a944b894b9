"""The jobs on which the lead is smallest: text, six columns, missing numbers and table batches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data, peers, real_data
from benchmarks.harness import OURS, Case, Contenders, Options

_VOCABULARY = 30_000
_MISSING_SHARE = 0.1


def cases(options: Options) -> Iterator[Case]:
    for rows, minority, words in ((10_000, 2_000, 60), (20_000, 2_500, 30), (30_000, 3_000, 60)):
        name = f"SMOTE, {data.short(rows)} TF-IDF rows of {words} Zipf words, {minority:,} minority"
        setup = partial(_zipf, data.two_classes(options, rows, minority), words)
        yield Case(name, setup, "text", "2x imbalanced-learn")
    for kind in ("noise", "clustered"):
        setup = partial(_six_columns, kind, data.two_classes(options, 200_000, 40_000))
        yield Case(f"SMOTE, 200k x 6, 40k minority, {kind}", setup, "six columns", "1x intelex")
    for name in ("Shuttle", "Flights", "Sentence embeddings"):
        title = f'SMOTE with missing="keep", {name}'
        yield Case(title, partial(_gaps, options, name), "gaps", "0.83x, which is 20% longer")
    name = "An epoch of batches of 256, Adult with its text"
    yield Case(name, partial(_table_batches, options), "tables", "1x pandas")


def _zipf(counts: list[int], words: int) -> Contenders:
    """Documents whose words are as common as the inverse of their rank."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    rng, n = np.random.default_rng(0), sum(counts)
    shares = 1 / rng.permutation(np.arange(1, _VOCABULARY + 1))
    drawn = rng.choice(_VOCABULARY, n * words, p=shares / shares.sum())
    cells = np.ones(len(drawn)), (np.arange(n).repeat(words), drawn)
    X = TfidfTransformer().fit_transform(sparse.csr_matrix(cells, (n, _VOCABULARY)))
    return peers.lineup("SMOTE", X, rng.permutation(np.repeat([0, 1], counts)))


def _six_columns(kind: str, counts: list[int]) -> Contenders:
    return peers.lineup("SMOTE", *data.generate(kind, counts, 6, np.float64))


def _gaps(options: Options, name: str) -> Contenders:
    """A tenth of the numbers are missing, or are their columns' medians."""
    X, y = real_data.load(name, options)
    gaps = np.random.default_rng(0).random(X.shape) < _MISSING_SHARE
    imputed = np.where(gaps, np.median(X, axis=0), X)
    return {
        OURS: peers.ours("SMOTE", np.where(gaps, np.nan, X), y, missing="keep"),
        "our SMOTE on imputed data": peers.ours("SMOTE", imputed, y),
    }


def _table_batches(options: Options) -> Contenders:
    import polars as pl
    import pyarrow as pa

    X, y = data.adult(options)

    def epoch(table: Any) -> Any:
        return partial(peers.drain, peers.our_sampler("SMOTE").batches(table, y.to_numpy(), 256))

    return {
        f"{OURS} polars": epoch(pl.from_pandas(X)),
        f"{OURS} Arrow": epoch(pa.Table.from_pandas(X)),
        "our batches of pandas": epoch(X),
    }
