"""Notes, progress and errors, all on standard error."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn

_LOG_SECONDS = 10
#: The library's words in messages, and the command's. Quoted text is the user's, and is left alone.
_TERMS = {
    "small_classes='shrink'": "--small-classes shrink",
    "device='cpu'": "--device cpu",
    "device='cuda'": "--device cuda",
    "engine='native'": "--engine native",
    "metric='euclidean'": "--metric euclidean",
    "'k_neighbors' parameter": "option --k",
    "'n_neighbors' parameter": "option --k",
    "k_neighbors=": "--k ",
    "k_neighbors": "--k",
    "sampling_strategy": "--strategy",
    "random_state": "--seed",
    "missing='keep'": "--missing keep",
    "name the column in exclude": "name the column in --exclude",
    "give it a category type, or name it in exclude": "name it in --categorical or --exclude",
    "columns of codes in exclude": "columns of codes in --categorical",
    "with .cast('float64')": "to numbers",
    "bins='auto'": "--bins auto",
    "use MLSMOTE": "use --method mlsmote",
    "use SMOTE.": "use --method smote.",
    "Use SMOTE for": "Use --method smote for",
    "categorical_features=[] selects none": "the input has none",
    "categorical_features": "--categorical",
    " Raise n_neighbors_ver3 for more.": "",
    ", or use batches(), which stores none": "",
}
#: Advice that has numbers in it.
_BINS = re.compile(r"bins=\[([^]]*)\]")
_SMOTER = re.compile(r"use SMOTER\((.*?)\)")
_SUBJECTS = {"X": "the input", "y": "the target"}
_WORDS = re.compile("|".join([*map(re.escape, _TERMS), r"(?<!\w)'[^']*'", r"(?<!\S)[Xy](?= )"]))
#: The places in a URL that can hold a secret: ``user:password@``, and a query.
_PASSWORD = re.compile(r"://[^/@\s]*:\S*@")
_QUERY = re.compile(r"(://[^?\s]*\?)[\w-]+=\S*")


class Refusal(Exception):
    """An error that is already in the command's terms."""


def say(text: str) -> None:
    """One line, in which nothing from a file can steer a terminal."""
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in without_secrets(text))
    print(f"gpusmote: {line}", file=sys.stderr, flush=True)


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1***", _PASSWORD.sub("://***@", text))


def abandon(cause: str, status: int) -> NoReturn:
    """End the process without unwinding, which would publish an unfinished upload."""
    try:
        say(f"error: {cause}")
    finally:
        os._exit(status)


def listed(names: Iterable[object], most: int = 12) -> str:
    quoted = list(map(repr, names))
    return ", ".join(quoted[:most]) + f" and {len(quoted) - most} more" * (len(quoted) > most)


def explain(error: object) -> str:
    """An error or a warning in one line."""
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in ("pyarrow", "duckdb", "matplotlib"):
        return f"this command needs {error.name}: pip install '.[cli]' in a clone of gpusmote"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    text = " ".join(str(error).split()) or type(error).__name__
    text = _SMOTER.sub(lambda match: f"use --method smoter {match[1]}".strip(), text)
    text = _BINS.sub(lambda match: f"--bins={match[1].replace(' ', '')}", text)
    return _WORDS.sub(lambda match: (_TERMS | _SUBJECTS).get(match[0], match[0]), text)


@contextlib.contextmanager
def progress(
    label: str, total: int | None, unit: str = "rows"
) -> Iterator[Callable[[int], object]]:
    """Yields a function that counts rows: on a bar in a terminal, else in a line now and then."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=label, total=total, unit=f" {unit}", unit_scale=True, leave=False) as bar:
            yield bar.update
        return
    done, last = 0, time.monotonic()

    def count(rows: int) -> None:
        nonlocal done, last
        done += rows
        if time.monotonic() - last >= _LOG_SECONDS:
            last = time.monotonic()
            say(f"{label}: {done:,}{f' of {total:,}' if total else ''} {unit}")

    yield count
