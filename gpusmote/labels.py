"""Reads y as classes."""

from __future__ import annotations

import datetime
import functools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusmote.containers import Table
from gpusmote.containers.levels import factorize, is_missing

_ACCEPTED = "y must hold one class label a row (numbers, text or booleans), or be one-hot."
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_FEW_CLASSES = 8  # for which a pass over y for each beats one sort
_LISTED_CLASSES = 5
# y looks like a measurement when it has more values than this, and most have no more rows.
_MANY_VALUES = 20
_REGRESSION = "For a regression target, cut it into ranges and pass those as y."


class Labels:
    """The classes of ``y`` in ascending order, and each row's index among them (its *code*).

    The label of a one-hot row is the number of its column. All arrays are on the host.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        if not 1 <= len(table.shape) <= 2:
            raise ValueError(f"y has shape {table.shape}. {_ACCEPTED}")
        self.classes, self.codes = (
            table.label_codes()
            if table.n_features == 1
            else factorize(_one_hot_columns(table.label_values()), table.home)
        )
        self._check_classes()
        self.counts = (
            np.array([np.count_nonzero(self.codes == code) for code in range(len(self.classes))])
            if len(self.classes) <= _FEW_CLASSES
            else np.bincount(self.codes)
        )
        self._rows: dict[int, np.ndarray] = {}

    def _check_classes(self) -> None:
        classes = self.classes.tolist()
        if is_missing(classes[-1]):
            row = int(np.argmax(self.codes == len(classes) - 1))
            raise ValueError(f"y has no label in row {row}. Drop such rows, or give them a label.")
        if self.classes.dtype.kind in "fO":
            for label in classes:
                if isinstance(label, numbers.Real) and label % 1 != 0:
                    raise ValueError(
                        f"Unknown label type: y is continuous (it holds {label}). {_ACCEPTED}"
                    )
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class ({classes[0]!r}); resampling needs at least two."
            )

    def name(self, code: int) -> str:
        """How messages spell a class."""
        return repr(self.classes[code : code + 1].tolist()[0])

    def listed(self, codes: Sequence[int], sizes: bool = False) -> str:
        """How messages spell some classes, with their ``sizes`` if so asked. Few are named."""
        named = [
            f"class {self.name(code)}" + (f" has {self.counts[code]}" if sizes else "")
            for code in codes[:_LISTED_CLASSES]
        ]
        more = len(codes) - len(named)
        return ", ".join(named) + (f" (and {more:,} more classes)" if more else "")

    def continuous_note(self) -> str:
        """Sentences to add to an error about small classes, if y seems to be a measurement."""
        is_numeric = isinstance(self.classes[0], numbers.Number)
        if not is_numeric or not np.median(self.counts) <= _MANY_VALUES < len(self.classes):
            return ""
        return (
            f" y looks continuous: it has {len(self.classes):,} values in {self.counts.sum():,} "
            f"rows. {_REGRESSION}"
        )

    def require_repeats(self) -> None:
        """Raise if each of many rows is a class of its own, which would pass for balanced."""
        if len(self.classes) == self.counts.sum() > _MANY_VALUES:
            raise ValueError(
                "No two rows of y have the same label, so there are no classes to resample."
                + self.continuous_note()
            )

    def code_of(self, label: Any) -> int | None:
        """The code of a label, or None if y does not have it."""
        code = self._code_of.get(label)
        if code is None and isinstance(label, _TIMES):
            return self._code_of_time.get(_instant(label))
        return code

    @functools.cached_property
    def _code_of(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.classes)}

    @functools.cached_property
    def _code_of_time(self) -> dict[Any, int]:
        return {_instant(t): code for code, t in enumerate(self.classes) if isinstance(t, _TIMES)}

    def rows(self, code: int) -> np.ndarray:
        """The rows of one class, ascending."""
        if not self._rows and len(self.classes) > _FEW_CLASSES:
            order = self.codes.argsort(kind="stable")
            self._rows = dict(enumerate(np.split(order, self.counts.cumsum()[:-1])))
        if code not in self._rows:
            self._rows[code] = np.flatnonzero(self.codes == code)
        return self._rows[code]


def _instant(time: Any) -> Any:
    """One form for equal times, whose own types may neither compare nor hash alike."""
    if isinstance(time, (np.datetime64, np.timedelta64)):
        coarse = time.astype(f"{time.dtype.kind}8[us]")
        time = coarse.item() if coarse == time else time
    return datetime.datetime.combine(time, datetime.time()) if type(time) is datetime.date else time


def _one_hot_columns(values: Any) -> Any:
    if values.dtype.kind in "biuf":
        ones = values == 1
        if (ones | (values == 0)).all() and (ones.sum(axis=1) == 1).all():
            return ones.argmax(axis=1)
    raise ValueError(
        f"Multilabel and multioutput targets are not supported. y has {values.shape[1]} columns, "
        f"and not every row is a single 1 among 0s. {_ACCEPTED}"
    )
