"""Recognises the formats that the command does not handle, and says how to convert them."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpusmote.io.notices import Refusal


class _Format(NamedTuple):
    name: str
    #: Patterns for the file's extension, and for the start of its text.
    extension: str
    start: str | None
    conversion: str


_FORMATS = [
    _Format(
        "a spreadsheet",
        "xls[xmb]?|ods",
        None,
        "Save the sheet as CSV UTF-8, or run pandas.read_excel(FILE).to_parquet('rows.parquet')",
    ),
    _Format(
        "JSON or JSON Lines",
        "jsonl?|ndjson",
        r'[\s[]*\{\s*"[^"]*"\s*:',
        "Convert it with duckdb.read_json(FILE).to_parquet('rows.parquet')",
    ),
    _Format(
        "an ARFF or KEEL file",
        "arff|keel",
        r"(?i)(?:\s|%.*\n)*@relation\b",
        "Keep the lines below @data, as with grep -v '^[@%]' FILE > rows.csv, and pass --no-header",
    ),
    _Format(
        "a LIBSVM file",
        "libsvm|svm|svmlight",
        r"[-+]?[\d.,]+( \d+:[-+.\de]+){2}",
        "Read it with sklearn.datasets.load_svmlight_file, and numpy.save X.toarray() and y",
    ),
    _Format(
        "a zip, xz, 7z or tar archive",
        "zip|xz|7z|tar|tgz",
        "PK\x03\x04",
        "Unpack it first. CSV may be compressed as .gz, .bz2, .zst or .lz4",
    ),
]


def refuse_by_name(name: str) -> None:
    for kind in _FORMATS:
        if re.search(rf"\.({kind.extension})(\.(gz|bz2|zst|lz4))?$", name.lower()):
            raise _refusal(name, kind)


def refuse_by_start(name: str, text: str) -> None:
    for kind in _FORMATS:
        if kind.start and re.match(kind.start, text):
            raise _refusal(name, kind)


def _refusal(name: str, kind: _Format) -> Refusal:
    return Refusal(
        f"{name} is {kind.name}. The formats that are read and written are Parquet, Arrow, CSV and "
        f".npy. {kind.conversion}."
    )
