"""Says what to do about each kind of finding, in the terms of the sampler that was tried.

Advice names only parameters that this sampler has, and never a method that it already runs. It is
written once, and worded for Python or for the command.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpusmote.errors import Either, Message, Setting, Wording
from gpusmote.reporting.measure.trial import Trial
from gpusmote.reporting.render.wording import columns_named, listed
from gpusmote.samplers.tomek import TomekLinks

_CHECK = Either("with compare()", "on held-out data")
_NO_CLEANING = Either("leave out the cleaning", Message("use {SMOTE}"))


class Advice:
    """Each method returns whole sentences. Columns and classes are named as in the figures."""

    def __init__(self, sampler: Any, trial: Trial, wording: Wording) -> None:
        self._wording = wording
        self.for_no_findings = wording.text(
            Either(
                "Only compare() can say whether it helps.",
                "Check on held-out data that resampling helps.",
            )
        )
        self.for_more_rows = wording.text(Either("Raise max_rows to use more."))
        self.for_more_figures = self._say(
            "{call} has them all.", call=Either("to_dict()", "In Python, report(...).to_dict()")
        )
        self._sampler, self._trial, self._table = sampler, trial, trial.problem.table
        self._steps, self._first = trial.steps, trial.steps[0]
        self.is_cosine, self.cleans, self._names = trial.metric.cosine, trial.cleans, trial.names
        self._parameters = self._first.get_params(deep=False)
        self._votes = trial.plan is not None and trial.plan.donors is not None

    def for_dominance(self, names: Sequence[Any]) -> str:
        if "scale" not in self._parameters:
            return "Unless that is meant, standardise the columns first."
        if self._trial.metric.scale != "standard":
            setting = self._setting("scale", "standard")
            return self._say("Unless that is meant, pass {setting}.", setting=setting)
        advice = "The columns are standardised already, so look for outliers there"
        if self._can_exclude(names):
            return self._say(advice + ", or pass {setting}.", setting=self._excluding(names))
        return advice + "."

    def for_heavy_cleaning(self, others: Sequence[Any]) -> str:
        """``others`` are the classes that lose rows but keep most of them."""
        advice: Any = Message("To choose how many stay, use {RandomUnderSampler}.")
        gentler = " {TomekLinks} removes fewer."
        if len(self._steps) > 1:
            advice = Message("To keep them, {how}.", how=_NO_CLEANING)
            gentler = " {SMOTETomek} removes fewer."
        elif others:
            advice = Either(f"To spare them, pass sampling_strategy={list(others)!r}.", advice)
        is_gentle = isinstance(self._steps[-1], TomekLinks)
        return self._say("{advice}" + ("" if is_gentle else gentler), advice=advice)

    def for_kept_levels(self) -> str:
        if len(self._steps) > 1:
            return self._say("To keep each level's share, {how}.", how=_NO_CLEANING)
        return self._say("{RandomUnderSampler} keeps each level's share.")

    def for_new_levels(self) -> str:
        if self._votes:
            return self._instead_of_voting()
        if len(self._steps) > 1:
            return self.for_kept_levels()
        if not self._first.traits.within_class:
            return self._say("This method favours some seed rows. {SMOTE} draws them evenly.")
        return self._instead_of_moving() or self._say(
            "A column of 0s and 1s is blended with the neighbour's. {how}, so that a new row has "
            "its seed row's value.",
            how=Either(
                "Give them all a category dtype, or name them all in exclude",
                "Name them all in --categorical",
            ),
        )

    def for_one_hot(self, names: Sequence[Any]) -> str:
        if instead := self._instead_of_moving():
            return instead
        advice = "Resample before encoding, since a text or category column is kept whole."
        if "categorical_features" in self._parameters:
            advice = "List every column of each group in categorical_features."
        elif self._can_exclude(names):
            advice += " Or name every column of each group in exclude, which copies the seed row's."
        option = Message(
            "Name every column of each group in {categorical_features}{method}, so that a new row "
            "has its seed row's.",
            method=Message(", and use {SMOTE}") if self._votes else "",
        )
        return self._wording.text(Either(advice, option))

    def for_fractions(self) -> str:
        gaps = ' (in pandas, "Int64" allows gaps)' if self._first.missing == "keep" else ""
        cast = f"Give such a column an integer dtype{gaps}, or a category dtype if it holds codes."
        if self._table.names is None:
            cast = "Round the new rows, or pass a frame that gives such a column an integer dtype."
        store = (
            "Store such a column as integers (in CSV, 12 and not 12.0), or name it in "
            "--categorical if it holds codes."
        )
        return self._instead_of_moving() or self._wording.text(Either(cast, store))

    def for_unit_length(self, is_whole_row: bool) -> str:
        if instead := self._instead_of_moving():
            return instead
        schema = self._table.schema
        # Cosine keeps the length of each vector, and of a whole row only if that is one vector.
        is_vector = not is_whole_row or list(map(len, schema.angles)) == [schema.n_numbers]
        if is_vector and self._parameters.get("metric") == "euclidean":
            setting = self._setting("metric", "cosine")
            return self._say("To keep it, pass {setting}.", setting=setting)
        return "Normalise the new ones after resampling."

    def for_overlap(self) -> str:
        if len(self._steps) > 1 or self._trial.copies_rows:
            return self._say("Check {check} that resampling helps at all.", check=_CHECK)
        how = Either("pass this sampler to SMOTEENN as smote=", Message("use {SMOTEENN}"))
        advice = "To remove most such rows, {how}, and check the gain {check}."
        return self._say(advice, how=how, check=_CHECK)

    def _instead_of_voting(self) -> str:
        step, frame = " as the smote step" if len(self._steps) > 1 else "", ""
        text = set(self._table.schema.text)
        if codes := [self._names[j] for j in self._table.schema.categories if j not in text]:
            frame = f", on a frame that gives {columns_named(codes)} a category dtype"
        return self._say(
            "The vote on categories favours common levels. Use {SMOTE}{step}, in which a new row "
            "has its seed row's categories{frame}.",
            step=Either(step),
            frame=Either(frame),
        )

    def _instead_of_moving(self) -> str | None:
        if self._parameters.get("shrinkage"):
            return "The noise of shrinkage causes this. Pass shrinkage=None."
        if self._trial.centres is not None:
            how = Either('pass voting="hard"', Message("use {RandomUnderSampler}"))
            return self._say(
                "A centre is a mean of rows. To keep real rows instead, {how}.", how=how
            )
        return None

    def _say(self, template: str, **facts: Any) -> str:
        return self._wording.text(Message(template, **facts))

    def _can_exclude(self, names: Sequence[Any]) -> bool:
        if not set(names).issubset(self._names):  # One number of a vector cannot be excluded.
            return False
        if "categorical_features" in self._parameters:  # It must keep a column of each kind.
            kinds = self._table.schema.numeric.tolist(), self._table.schema.categories
            return all(any(self._names[j] not in names for j in kind) for kind in kinds)
        excluded = {*map(self._names.index, names), *self._table.schema.unmeasured}
        return "exclude" in self._parameters and len(excluded) < self._table.n_features

    def _excluding(self, names: Sequence[Any]) -> Either:
        """The ``exclude`` that adds these columns to those that it has."""
        positions = sorted({*map(self._names.index, names), *self._table.schema.unmeasured})
        columns = [self._names[j] for j in positions]
        if all(isinstance(name, int) for name in columns) and columns != positions:
            # A whole number would be taken for a position.
            return self._setting("exclude", list(names), f"X.columns.isin({columns})")
        given = self._table.names or self._names
        chosen = [self._names[j] if isinstance(given[j], str) else j for j in positions]
        return self._setting("exclude", list(names), repr(chosen))

    def _setting(self, parameter: str, value: Any, code: str = "") -> Either:
        """A text for a parameter, or another value with the ``code`` that gives it in Python.

        If the user has supplied steps of their own, it says where the keyword goes.
        """
        keyword = f"{parameter}={code}" if code else f'{parameter}="{value}"'
        names = self._sampler.traits.steps
        if supplied := [name for name in names if getattr(self._sampler, name) is not None]:
            places = [f"the {name} step" for name in supplied]
            if names[0] not in supplied:
                places.insert(0, "the sampler")
            keyword += f" to {listed(places)}"
        return Either(keyword, Setting(parameter, value))
