"""Gives a warning once, where each fold of a job would give it again."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gpusmote.core.warn import warn

#: A count or a share, which differs a little from fold to fold. The name of a class does not.
_FIGURE = re.compile(r"(?<![Cc]lass )\b\d[\d,.]*")


def recorded(job: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Any]]:
    """The job's result, and the warnings that it would have shown. It may run in a worker."""
    with warnings.catch_warnings(record=True) as caught:
        return job(*arguments), [one.message for one in caught]


def warning_once(records: Iterable[tuple[Any, list[Any]]]) -> Iterator[Any]:
    """The result of each recorded job, after those of its warnings that are new."""
    seen = set()
    for result, caught in records:
        for warning in caught:
            if (kind := (type(warning), _FIGURE.sub("", str(warning)))) not in seen:
                seen.add(kind)
                warn(warning)
        yield result
