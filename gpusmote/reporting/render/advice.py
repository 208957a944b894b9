"""Says what to do about each kind of finding, in the terms of the sampler that was tried.

Advice names only parameters that this sampler has, and never a method that it already runs.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from gpusmote.core import strategy
from gpusmote.reporting.measure.trial import Trial
from gpusmote.reporting.render.markup import plain
from gpusmote.reporting.render.wording import columns_named, listed
from gpusmote.samplers.tomek import TomekLinks


class Advice:
    """Each method returns whole sentences. Columns and classes are named as in the figures."""

    #: What the first row is called, where X has no index.
    first_row = 0
    input_name = "X"
    for_no_findings = "Only compare() can say whether it helps."
    for_more_rows = "Raise max_rows to use more."
    for_more_figures = "to_dict() has them all."
    for_favoured_seeds = "This method favours some seeds. SMOTE draws them evenly."
    for_pulled_flags = (
        "Neighbours pull columns of 0 and 1 their way. Give them all a category dtype, or name "
        "them all in exclude, so that a new row has its seed's."
    )

    def __init__(self, sampler: Any, trial: Trial) -> None:
        self._sampler, self._trial, self._table = sampler, trial, trial.problem.table
        self._steps = trial.steps
        self._first = trial.steps[0]
        self._parameters = self._first.get_params(deep=False)
        self._votes = trial.plan is not None and trial.plan.donors is not None

    @property
    def cleans(self) -> bool:
        """Whether the method decides for itself how many rows go."""
        return self._steps[-1].traits.sampling_type == strategy.CLEAN

    def for_ids(self, names: Sequence[Any]) -> str:
        start, it = ("If it is one", "it") if len(names) == 1 else ("If they are ids", "them")
        if self._can_exclude(names):
            return f"{start}, pass {self._excluding(names)}, or drop {it} from {self.input_name}."
        return f"{start}, drop {it} from {self.input_name}."

    def for_dominance(self, names: Sequence[Any]) -> str:
        if "scale" not in self._parameters:
            return "Unless that is meant, standardise the columns first."
        # Robust scaling leaves a column as it is if most of its values are equal.
        if self._first.scale != "standard":
            return "Unless that is meant, pass " + self._setting("scale", '"standard"') + "."
        advice = "That is in spite of scaling, so look for outliers there"
        if self._can_exclude(names):
            advice += f", or pass {self._excluding(names)}"
        return advice + "."

    def for_heavy_cleaning(self, others: Sequence[Any]) -> str:
        """``others`` are the classes that lose rows but keep most of them."""
        is_gentle = isinstance(self._steps[-1], TomekLinks)
        if len(self._steps) > 1:
            advice = "To keep them, leave out the cleaning."
            return advice if is_gentle else f"{advice} SMOTETomek removes fewer."
        if others:
            advice = f"To spare them, pass sampling_strategy={list(others)!r}."
        else:
            advice = "To choose how many stay, use RandomUnderSampler."
        return advice if is_gentle else f"{advice} TomekLinks removes fewer."

    def for_kept_levels(self) -> str:
        if len(self._steps) > 1:
            return "To keep each level's share, leave out the cleaning."
        return "RandomUnderSampler keeps each level's share."

    def for_new_levels(self) -> str:
        if self._votes:
            return self._instead_of_voting()
        if len(self._steps) > 1:
            return self.for_kept_levels()
        if not self._first.traits.within_class:
            return self.for_favoured_seeds
        return self._instead_of_moving() or self.for_pulled_flags

    def for_one_hot(self, names: Sequence[Any]) -> str:
        if instead := self._instead_of_moving():
            return instead
        if "categorical_features" in self._parameters:
            return "List every column of each group in categorical_features."
        advice = "Resample before encoding, since a text or category column is kept whole."
        if self._can_exclude(names):
            advice += " Or name every column of each group in exclude, which copies the seed's."
        return advice

    def for_fractions(self) -> str:
        if instead := self._instead_of_moving():
            return instead
        if self._table.names is None:
            return "Round the new rows, or pass a frame that gives such a column an integer dtype."
        gaps = ' (in pandas, "Int64" allows gaps)' if self._first.missing == "keep" else ""
        return f"Give such a column an integer dtype{gaps}, or a category dtype if it holds codes."

    def for_unit_length(self, is_whole_row: bool) -> str:
        if instead := self._instead_of_moving():
            return instead
        if is_whole_row and self._parameters.get("metric") == "euclidean":
            return "To keep it, pass " + self._setting("metric", '"cosine"') + "."
        return "Normalise the new ones after resampling."

    def for_overlap(self) -> str:
        if len(self._steps) > 1 or self._trial.copies_rows:
            return "Check with compare() that resampling helps at all."
        return (
            "To remove most such rows, pass this sampler to SMOTEENN as smote=, and check the "
            "gain with compare()."
        )

    def _instead_of_voting(self) -> str:
        step = " as the smote step" if len(self._steps) > 1 else ""
        advice = (
            "The vote on categories favours common levels. "
            f"Use SMOTE{step}, in which a new row has its seed's categories"
        )
        text = set(self._table.schema.text)
        if codes := [self._names[j] for j in self._table.schema.categories if j not in text]:
            advice += f", on a frame that gives {columns_named(codes)} a category dtype"
        return advice + "."

    def _instead_of_moving(self) -> str | None:
        if self._parameters.get("shrinkage"):
            return "The noise does that. Pass shrinkage=None."
        if self._trial.centres is not None:
            return 'A centre is a mean of rows. To keep real rows instead, pass voting="hard".'
        return None

    @functools.cached_property
    def _names(self) -> list[Any]:
        return [plain(name) for name in self._table.names or range(self._table.n_features)]

    def _can_exclude(self, names: Sequence[Any]) -> bool:
        if not set(names).issubset(self._names):  # One number of a vector cannot be excluded.
            return False
        if "categorical_features" in self._parameters:  # It must keep a column of each kind.
            kinds = self._table.schema.numeric.tolist(), self._table.schema.categories
            return all(any(self._names[j] not in names for j in kind) for kind in kinds)
        excluded = {*map(self._names.index, names), *self._table.schema.unmeasured}
        return "exclude" in self._parameters and len(excluded) < self._table.n_features

    def _excluding(self, names: Sequence[Any]) -> str:
        """The ``exclude`` that adds these columns to those that it has."""
        positions = sorted({*map(self._names.index, names), *self._table.schema.unmeasured})
        columns = [self._names[j] for j in positions]
        if all(isinstance(name, int) for name in columns) and columns != positions:
            # A whole number would be taken for a position.
            return self._setting("exclude", f"X.columns.isin({columns})")
        given = self._table.names or self._names
        chosen = [self._names[j] if isinstance(given[j], str) else j for j in positions]
        return self._setting("exclude", repr(chosen))

    def _setting(self, parameter: str, value: str) -> str:
        """A keyword argument, and where it goes if the user has supplied steps of their own."""
        code = f"{parameter}={value}"
        names = self._sampler.traits.steps
        supplied = [name for name in names if getattr(self._sampler, name) is not None]
        if not supplied:
            return code
        places = [f"the {name} step" for name in supplied]
        if names[0] not in supplied:
            places.insert(0, "the sampler")
        return f"{code} to {listed(places)}"
