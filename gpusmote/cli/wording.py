"""The command's words for the library's errors, warnings and advice."""

from __future__ import annotations

import shlex
from typing import Any

from gpusmote.cli.arguments import METHODS, OPTIONS
from gpusmote.errors import Either, Row, Wording, message_of
from gpusmote.io.notices import Refusal, cause_of


class CommandWording(Wording):
    """Names options for parameters, and counts rows from 1 after any header."""

    def choose(self, either: Either) -> Any:
        return either.command

    def data(self, name: str) -> str:
        return "the input" if name == "X" else "the target"

    def row(self, row: Row) -> str:
        return f"data row {row.number + 1:,}"

    def parameter(self, name: str) -> str:
        return OPTIONS.get(name, name)

    def setting(self, name: str, value: Any) -> str:
        if name not in OPTIONS:
            return super().setting(name, value)
        if name == "exclude":  # It may be repeated, so these add to any that the user gave.
            return " ".join(f"--exclude={shlex.quote(str(column))}" for column in value)
        if isinstance(value, list):  # Without "=", a negative number would pass for an option.
            return f"{OPTIONS[name]}={','.join(map(str, value))}"
        return f"{OPTIONS[name]} {shlex.quote(str(value))}"

    def method(self, name: str) -> str:
        return next(f"--method {key}" for key, (kind, _) in METHODS.items() if kind == name)

    def call(self, name: str, settings: dict[str, Any]) -> str:
        return " ".join([self.method(name), *(self.setting(*item) for item in settings.items())])


COMMAND = CommandWording()


def explain(error: BaseException) -> str:
    """An error or a warning in one line."""
    if message := message_of(error):
        return COMMAND.text(message)
    if isinstance(error, ModuleNotFoundError) and error.name in ("pyarrow", "duckdb"):
        return f"this command needs {error.name}: pip install '.[cli]' in a clone of gpusmote"
    return str(error) if isinstance(error, Refusal) else cause_of(error)
