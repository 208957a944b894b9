"""What a sampler declares about itself, so that no way in need ask which class it is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Traits:
    """The facts about a method that hold whatever its parameters are."""

    #: How it reads ``sampling_strategy``: ``strategy.OVER``, ``UNDER`` or ``CLEAN``.
    sampling_type: str
    #: The kind of y that it takes: "classes", "regression" or "multilabel".
    target: str = "classes"
    #: Whether it measures distances. If not, rows may hold anything.
    measures: bool = True
    #: Whether it has a rule of its own for which columns are categories, and votes on them.
    votes: bool = False
    #: Whether it looks at each class alone, and treats the rows of a class alike. Its first few
    #: new rows are then a fair sample, and it never searches the classes that do not grow.
    #: ``report`` then tries only a few new rows, and Dask takes the sampler. A subclass of
    #: ``SMOTE`` that looks across classes must set this to False.
    within_class: bool = False
    #: The parameter that gives k, if each class that grows needs more than k rows.
    #: ``plan`` checks that, and ``compare`` checks its folds.
    neighbors_parameter: str | None = None
    #: The parameters that hold the samplers that it runs one after another, if it is made of such.
    steps: tuple[str, ...] = ()
    #: Whether it has ``sample_indices_`` once fitted.
    has_sample_indices: bool = False
    #: How many times fewer rows it gets through in a given time than a search of all rows does.
    #: ``report`` takes a sample that is so many times smaller.
    slowness: float = 1

    def replace(self, **changes: Any) -> Traits:
        """A copy with some traits changed, for a subclass."""
        return replace(self, **changes)
