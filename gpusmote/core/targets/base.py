"""Reads y as strata of rows, and says how a new row gets its y."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import numbers
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusmote.containers import Table
from gpusmote.core.executor import Executor
from gpusmote.core.plan import Plan
from gpusmote.core.targets import bins
from gpusmote.errors import Call, Message, Row
from gpusmote.schema.levels import factorize, is_missing

_ACCEPTED = "y must hold one class label a row (numbers, text or booleans), or be one-hot."
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_FEW_CLASSES = 8  # With no more, a pass over y for each class beats one sort.
_LISTED_CLASSES = 5
# y looks like a measurement when it has more values than this, and most have no more rows.
_MANY_VALUES = 20


class Target(ABC):
    """y, cut into the strata that a method treats as classes, and the rule for a new row's y.

    ``classes`` names the strata, and ``codes`` has each row's index there. Where strata overlap,
    ``codes`` has one of a row's, and a subclass gives its own ``counts`` and :meth:`rows`. All
    arrays are on the host.
    """

    #: What messages call a stratum, and several.
    noun, plural = "class", "classes"
    #: Whether a row may be in several strata, or in none.
    overlaps = False

    def __init__(
        self, table: Table, classes: np.ndarray, codes: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        self.table, self.classes, self.codes = table, classes, codes
        self._rows: dict[int, np.ndarray] = {}
        if counts is not None:
            self.counts = counts
        elif len(classes) <= _FEW_CLASSES:
            self.counts = np.array([np.count_nonzero(codes == c) for c in range(len(classes))])
        else:
            self.counts = np.bincount(codes, minlength=len(classes))

    @abstractmethod
    def plan_for_y(self, plan: Plan) -> Plan:
        """The rule for y: the plan by which the executor makes it, with the parents of X's plan.

        With ``copies`` a new row has its seed's y, and with ``donors`` the outcome of a vote. With
        neither, it has a value between its parents', at its own step.
        """

    def resampled(self, plan: Plan) -> Any:
        """All of the y that goes with this plan's X, in the user's container."""
        with self.table.scope():
            return Executor(self.table, self.plan_for_y(plan)).whole()

    def take(self, rows: np.ndarray) -> Any:
        """Some rows of y, in the user's container."""
        with self.table.scope():
            return self.table.take(self.table.device.upload(rows))

    def continuous_note(self) -> str:
        """Sentences to add to an error about small classes, if y seems to be a measurement."""
        return ""

    def require_repeats(self) -> None:
        """Raise if y only seems to be balanced, because no value occurs twice."""
        return None

    def name(self, code: int) -> str:
        """How messages spell a class."""
        return repr(self.classes[code : code + 1].tolist()[0])

    def listed(self, codes: Sequence[int], sizes: bool = False) -> str:
        """How messages spell some classes, with their ``sizes`` if so asked. Few are named."""
        named = [
            f"{self.noun} {self.name(code)}" + (f" has {self.counts[code]}" if sizes else "")
            for code in codes[:_LISTED_CLASSES]
        ]
        more = len(codes) - len(named)
        return ", ".join(named) + (f" (and {more:,} more {self.plural})" if more else "")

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


class Labels(Target):
    """Class labels, in ascending order. The label of a one-hot row is the number of its column.

    With ``repeats``, each row of the table stands for that many rows of the data.
    """

    def __init__(self, table: Table, repeats: np.ndarray | None = None) -> None:
        if not 1 <= len(table.shape) <= 2:
            raise ValueError(f"y has shape {table.shape}. {_ACCEPTED}")
        if table.n_features == 1:
            classes, codes = table.label_codes()
        else:
            values = table.columns[0].block.data if table.sparse else table.label_values()
            classes, codes = factorize(_one_hot_columns(values), table.device)
        super().__init__(table, classes, codes)
        self._check_classes()
        if repeats is not None:
            self.counts = np.bincount(codes, repeats).astype(np.int64)

    def _check_classes(self) -> None:
        classes = self.classes.tolist()
        if is_missing(classes[-1]):
            row = int(np.argmax(self.codes == len(classes) - 1))
            raise ValueError(
                Message(
                    "{y} has no label in {row}. Drop such rows, or give them a label.", row=Row(row)
                )
            )
        fractions = (c for c in classes if isinstance(c, numbers.Real) and c % 1 != 0)
        if self.classes.dtype.kind in "fO" and (fraction := next(fractions, None)):
            raise ValueError(
                Message(
                    "Unknown label type: {y} is continuous (it holds {label}). {accepted}{advice}",
                    label=fraction,
                    accepted=_ACCEPTED,
                    advice=self._regression_advice(),
                )
            )
        if len(classes) < 2:
            raise ValueError(
                Message(
                    "{y} has only one class ({label!r}); resampling needs at least two.",
                    label=classes[0],
                )
            )

    def plan_for_y(self, plan: Plan) -> Plan:
        return dataclasses.replace(plan, copies=True, donors=None, noise=None, cosine=False)

    def resampled(self, plan: Plan) -> Any:
        # All seeds of a class have the same y, so none need be drawn.
        examples = np.array([self.rows(code)[0] for code in plan.codes.tolist()], np.int64)
        with self.table.scope():
            return self.table.extend(examples, plan.counts)

    def continuous_note(self) -> str:
        is_numeric = isinstance(self.classes[0], numbers.Number)
        if not is_numeric or len(self.classes) <= _MANY_VALUES:
            return ""
        if np.median(self.counts) > _MANY_VALUES:
            return self._regression_advice()
        return Message(
            " {y} looks continuous: it has {n_values:,} values in {n_rows:,} rows.{advice}",
            n_values=len(self.classes),
            n_rows=self.counts.sum(),
            advice=self._regression_advice(),
        )

    def _regression_advice(self) -> str:
        """A sentence that points to SMOTER, if all labels are numbers."""
        if not all(isinstance(label, numbers.Number) for label in self.classes.tolist()):
            return ""
        return Message(
            " For a regression target, use {call} to cut it into ranges.", call=Call("SMOTER", {})
        )

    def require_repeats(self) -> None:
        if len(self.classes) == self.counts.sum() > _MANY_VALUES:
            raise ValueError(
                Message(
                    "No two rows of {y} have the same label, so there are no classes to resample."
                    "{note}",
                    note=self.continuous_note(),
                )
            )


def _instant(time: Any) -> Any:
    """One form for equal times, whose own types may neither compare nor hash alike."""
    if isinstance(time, (np.datetime64, np.timedelta64)):
        coarse = time.astype(f"{time.dtype.kind}8[us]")
        time = coarse.item() if coarse == time else time
    return datetime.datetime.combine(time, datetime.time()) if type(time) is datetime.date else time


def host_values(table: Table) -> np.ndarray:
    """The values of a y, dense and on the host."""
    values = table.label_values()
    return values if isinstance(values, np.ndarray) else table.device.download(values)


def _one_hot_columns(values: Any) -> Any:
    """The column of each row's 1, in a dense or sparse matrix."""
    advice = ""
    if values.dtype.kind in "biuf":
        ones = values == 1
        if (values != 0).sum() == ones.sum():
            if (ones.sum(axis=1) == 1).all():
                return ones.argmax(axis=1).ravel()  # SciPy 1.13 gives a sparse array's as a column.
            counts = ones.sum(axis=0)
            has_tiny_label = ((counts > 0) & (counts < bins.ENOUGH_ROWS)).any()
            arguments = "small_classes='shrink'" if has_tiny_label else ""
            advice = f" For a multilabel target, use MLSMOTE({arguments})."
    raise ValueError(
        f"Multilabel and multioutput targets are not classes. y has {values.shape[1]} columns, "
        f"and not every row is a single 1 among 0s. {_ACCEPTED}{advice}"
    )
