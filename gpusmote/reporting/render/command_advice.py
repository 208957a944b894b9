"""The advice on the page that ``gpusmote report`` writes, which names the command's options."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import Any

from gpusmote.reporting.render.advice import Advice
from gpusmote.samplers.tomek import TomekLinks

_HELD_OUT = "Check on held-out data that resampling helps."


class CommandAdvice(Advice):
    """Only what the command can do is advised. Its errors count rows from 1, and so does this."""

    first_row = 1
    input_name = "the input"
    for_no_findings = _HELD_OUT
    for_more_rows = ""
    for_more_figures = "In Python, report(...).to_dict() has them all."
    for_favoured_seeds = "This method favours some seeds. To draw them evenly, use --method smote."
    for_pulled_flags = (
        "Neighbours pull columns of 0 and 1 their way. Name them all in --categorical, so that a "
        "new row has its seed's."
    )

    def for_heavy_cleaning(self, others: Sequence[Any]) -> str:
        if len(self._steps) > 1:
            advice, gentler = "To keep them, use --method smote.", "smotetomek"
        else:
            advice, gentler = "To choose how many stay, use --method random-under.", "tomek"
        is_gentle = isinstance(self._steps[-1], TomekLinks)
        return advice if is_gentle else f"{advice} Or use --method {gentler}, which removes fewer."

    def for_kept_levels(self) -> str:
        method = "smote" if len(self._steps) > 1 else "random-under"
        return f"To keep each level's share, use --method {method}."

    def for_one_hot(self, names: Sequence[Any]) -> str:
        method = ", and use --method smote" if self._votes else ""
        return self._instead_of_moving() or (
            f"Name every column of each group in --categorical{method}, so that a new row has its "
            "seed's."
        )

    def for_fractions(self) -> str:
        return self._instead_of_moving() or (
            "Store such a column as integers (in CSV, 12 and not 12.0), or name it in "
            "--categorical if it holds codes."
        )

    def for_overlap(self) -> str:
        if len(self._steps) > 1 or self._trial.copies_rows:
            return _HELD_OUT
        return f"To remove most such rows, use --method smoteenn. {_HELD_OUT}"

    def _instead_of_voting(self) -> str:
        return (
            "The vote on categories favours common levels. Use --method smote, in which a new row "
            "has its seed's categories."
        )

    def _instead_of_moving(self) -> str | None:
        if self._trial.centres is None:
            return None
        return "A centre is a mean of rows. To keep real rows instead, use --method random-under."

    def _excluding(self, names: Sequence[Any]) -> str:
        """The option may be repeated, so these add to any that the user gave."""
        return " ".join(f"--exclude={shlex.quote(str(name))}" for name in names)

    def _setting(self, parameter: str, value: str) -> str:
        return f"--{parameter} " + value.strip('"')
