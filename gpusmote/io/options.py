"""What the user says about the files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class FileOptions:
    """Each field is the command's option of that name."""

    input: list[str]
    output: str
    format: str | None
    #: It decides what kind of target is read.
    method: str
    target: str
    categorical: list[str]
    exclude: list[str]
    numeric: list[str]
    no_header: bool
    skip_lines: int
    separator: str | None
    encoding: str
    decimal: str | None
    date_format: list[str]
    first_year: int | None
    groups: str | None = None
    provenance: bool = False
    labels_output: str | None = None
    formulas: str = "refuse"

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Self:
        """Those of some options that are about files."""
        return cls(**{f.name: options[f.name] for f in fields(cls) if f.name in options})
