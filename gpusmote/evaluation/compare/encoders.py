"""Sets a sampler up to run before a pipeline, if the pipeline encodes categories.

After an encoder, a new row would be 0.3 of one category and 0.7 of another. Before it, the sampler
sees X as it is, and is given what the pipeline's steps would have done for it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder

from gpusmote.containers import Table, as_table
from gpusmote.core import strategy
from gpusmote.core.warn import warn
from gpusmote.devices import Cpu
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.rows import last_name
from gpusmote.samplers.base import Sampler
from gpusmote.schema.selection import select_columns
from gpusmote.schema.text import refuse_numbers_as_text

_ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)


class Reading(NamedTuple):
    """What a model's transformers do with the columns of X, by position."""

    #: Those that become flags or codes, which must not be blended.
    encoded: set[int]
    #: Those that any encoder takes. Numbers among them are codes.
    categories: set[int]
    #: Those that are dropped or read as documents.
    ignored: set[int]


def before_encoder(sampler: Any, model: Any, X: Any) -> Any:
    """A copy of the sampler to run on X itself, or None if it belongs after the transformers."""
    sampler, table = clone(sampler, safe=False), as_table(X, Cpu(), "X")
    ours = [step for step in nested.samplers_of(sampler) if isinstance(step, Sampler)]
    blending = [clone(step).make_steps()[0] for step in ours if _blends(step)]
    transformers = list(_transformers(model))
    if not blending or not transformers or len(table.shape) != 2:
        return None
    # Several members of an ensemble may each read other columns.
    has_members = any("estimators" in part.get_params(deep=False) for part in nested.parts(model))
    reading = _read(transformers, X, table, may_ignore=not has_members)
    voter = next((step for step in blending if step.traits.votes), None)
    voted = set() if voter is None else _voted(voter, table, reading)
    if voted is None or not (reading.encoded or voted):
        return None

    codes = reading.categories.difference(table.schema.text)
    copied = (reading.ignored | codes | _codes_as_text(table, reading.categories)) - voted
    for step in ours:
        _set_up(step, table, copied)
    if obstacle := _obstacle(ours, model, table):
        warn(
            f"{type(sampler).__name__} cannot run before the pipeline, so it runs after the "
            f"encoder and blends categories. {obstacle}"
        )
        return None
    return sampler


def _obstacle(samplers: list[Sampler], model: Any, table: Table) -> str | None:
    """Why these samplers cannot run on X itself, if they cannot."""
    own = [part.get_params(deep=False) for part in nested.parts(nested.final_step(model))]
    searches = [one for one in own if "cv" in one and isinstance(model, Pipeline)]
    if any("importance_getter" in one or one.get("passthrough") for one in searches):
        return "The last step reads the encoded columns, so the encoder cannot move into its folds."
    try:
        with table.scope():
            for first in (clone(sampler).make_steps()[0] for sampler in samplers):
                if not first.copies_rows:
                    first.choose_schema(table)
    except (TypeError, ValueError) as error:
        return str(error)
    return None


def _blends(sampler: Sampler) -> bool:
    """Whether it makes rows that are not copies: by interpolation, by noise or as centres."""
    first = clone(sampler).make_steps()[0]
    makes_rows = first.traits.sampling_type == strategy.OVER or not first.traits.has_sample_indices
    return makes_rows and not first.copies_rows


def _transformers(model: Any) -> Iterator[Any]:
    """The steps that lead to the model's classifiers, outermost first."""
    if isinstance(model, Pipeline):
        yield from (step for _, step in model.steps[:-1] if not nested.is_passthrough(step))
    for inner in nested.wrapped(model).values():
        yield from _transformers(inner)


def _read(transformers: list[Any], X: Any, table: Table, may_ignore: bool) -> Reading:
    text = set(table.schema.text) - set(table.schema.widths)
    # After the first step, only a name still says which column of X is meant.
    uses = [
        _use(branch, columns, text, is_first=index == 0)
        for index, step in enumerate(transformers)
        for branch, columns in _branches(step, X, table, by_name=index > 0)
    ]

    def used_as(*kinds: str) -> set[int]:
        return {column for kind, columns in uses if kind in kinds for column in columns}

    categories = used_as("flags", "means")
    ignored = used_as("documents", "dropped") if may_ignore else used_as("documents")
    ignored -= categories
    return Reading(used_as("flags", "unknown") - ignored, categories, ignored)


def _use(
    branch: Any, columns: set[int] | None, text: set[int], is_first: bool
) -> tuple[str, set[int]]:
    """What one transformer makes of its columns, and which columns of X that applies to."""
    parts, chosen = list(nested.parts(branch)), text if columns is None else columns
    if branch == "drop":
        # An earlier step may have made features of the numbers that a later one drops.
        dropped = columns or set()
        return "dropped", dropped if is_first else dropped & text
    if any(type(part).__module__ == "sklearn.feature_extraction.text" for part in parts):
        return "documents", chosen
    if encoders := [part for part in parts if type(part).__name__.endswith("Encoder")]:
        # An encoder with folds gives each level a mean of y, and those may be blended.
        return "means" if all(map(nested.cross_validates, encoders)) else "flags", chosen
    return "unknown" if any(map(_may_encode, parts)) else "numbers", chosen & text


def _may_encode(part: Any) -> bool:
    """Whether it runs the user's code or another library's, such as ``pandas.get_dummies``."""
    return nested.is_foreign(part) or (isinstance(part, FunctionTransformer) and bool(part.func))


def _branches(step: Any, X: Any, table: Table, by_name: bool) -> list[tuple[Any, set[int] | None]]:
    """A step's transformers, each with the columns of X that it gets, if those are known."""
    if not isinstance(step, ColumnTransformer):
        encodes_all = isinstance(step, _ENCODERS) and not by_name
        return [(step, set(range(table.n_features)) if encodes_all else None)]
    branches = [
        (part, _columns(columns, X, table, by_name))
        for _, part, columns in step.transformers
        if part != "drop"
    ]
    known = [columns for _, columns in branches if columns is not None]
    rest = set(range(table.n_features)).difference(*known)
    return [*branches, (step.remainder, None if len(known) < len(branches) else rest)]


def _columns(selection: Any, X: Any, table: Table, by_name: bool) -> set[int] | None:
    with contextlib.suppress(TypeError, ValueError):
        selection = selection(X) if callable(selection) else selection
        if isinstance(selection, slice):
            selection = np.arange(table.n_features)[selection]
        if not by_name or all(isinstance(one, str) for one in np.atleast_1d(selection)):
            return set(select_columns(table.schema, selection, "columns"))
    return None


def _voted(voter: Sampler, table: Table, reading: Reading) -> set[int] | None:
    """The columns that it is told to vote on, or None if it names those of the output."""
    chosen = voter.get_params().get("categorical_features", range(table.n_features))
    if isinstance(chosen, str):
        return set(table.schema.text) - reading.ignored
    try:
        voted = set(select_columns(table.schema, chosen, "categorical_features"))
    except ValueError:
        return None
    if isinstance(chosen, range):  # SMOTEN votes on all. A pipeline may bin numbers for it.
        return voted - reading.ignored if reading.encoded else None
    # Positions are those of X if they cover all that is encoded.
    is_by_name = all(isinstance(one, str) for one in chosen)
    return voted if is_by_name or (reading.encoded and reading.encoded <= voted) else None


def _codes_as_text(table: Table, categories: set[int]) -> set[int]:
    """The encoder's columns that a sampler would refuse, because their text looks like numbers."""
    found = set()
    with table.scope():
        for position in categories.intersection(table.schema.text):
            try:
                refuse_numbers_as_text(table, [position], "")
            except TypeError:
                found.add(position)
    return found


def _set_up(sampler: Sampler, table: Table, copied: set[int]) -> None:
    """Give the sampler, and any that it holds, the settings for X as it is."""
    inner = [getattr(sampler, name) for name in sampler.traits.steps]
    for step in (sampler, *filter(None, inner)):
        own = step.get_params(deep=False)
        settings: dict[str, Any] = {"missing": "keep"}
        if step is sampler or own.get("exclude") is not None:
            settings["exclude"] = _exclude(step, table, copied)
        step.set_params(**{name: value for name, value in settings.items() if name in own})


def _exclude(sampler: Sampler, table: Table, copied: set[int]) -> list[Any] | None:
    """The sampler's own ``exclude``, read against X, with these columns added."""
    names, given = list(table.names or ()), sampler.exclude
    has_names = bool(names) and all(isinstance(name, str) for name in names)
    if given is not None and has_names:
        given = [given] if np.isscalar(given) else list(given)
        # A ColumnTransformer's output names a column as in "passthrough__age".
        given = [last_name(c) if isinstance(c, str) and c not in names else c for c in given]
    where = f"{type(sampler).__name__} runs before the pipeline, which encodes categories"
    try:
        own = select_columns(table.schema, given, "exclude")
    except ValueError as error:
        error.add_note(f"{where}. Name the columns of X itself.")
        raise
    if own and has_names and not all(isinstance(column, str) for column in given):
        warn(f"{where}, so exclude means {table.schema.listed(own)}. Use names to confirm that.")
    chosen = sorted({*own, *copied})
    if has_names or not chosen:
        return [names[position] for position in chosen] or None
    return [position in chosen for position in range(table.n_features)]
