"""Errors, warnings and advice as data, which Python and the command each put in their own words.

A :class:`Message` is the argument of an ordinary exception or warning::

    raise ValueError(Message("{y} has a gap in {row}. Pass {missing:keep}.", row=Row(3)))

It is a string in Python's words, and keeps its template and its facts. The command words those
again with a :class:`Wording` of its own, so nothing has to parse a message. A field of a template
that is not among the facts is a name that the user knows:

==================  ======================  ======================
Field               Python                  The command
==================  ======================  ======================
``{X}``, ``{y}``    X, y                    the input, the target
``{exclude}``       exclude                 --exclude
``{missing:keep}``  missing='keep'          --missing keep
``{SMOTE}``         SMOTE                   --method smote
==================  ======================  ======================

Text that comes from the user goes in a fact, and never in the template.
"""

from __future__ import annotations

import contextlib
import string
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self


class Row(NamedTuple):
    """A row of X or y, counted from 0."""

    number: int
    noun: str = "row"


class Parameter(NamedTuple):
    name: str


class Setting(NamedTuple):
    """A parameter with a value."""

    name: str
    value: Any


class Call(NamedTuple):
    """A sampler, by the name of its class, with some settings."""

    name: str
    settings: dict[str, Any]


class Either(NamedTuple):
    """Advice that is followed in one way in Python, and in another or not at all in the command."""

    python: Any
    command: Any = ""


class Wording:
    """Puts a message in Python's words. The command overrides how each term is spelled."""

    def text(self, term: Any, spec: str = "") -> str:
        """The words for a message, or for one of its facts."""
        match term:
            case Message():
                return "".join(self._pieces(term))
            case Either():
                return self.text(self.choose(term))
            case Row():
                return self.row(term)
            case Parameter(name):
                return self.parameter(name)
            case Setting(name, value):
                return self.setting(name, value)
            case Call(name, settings):
                return self.call(name, settings)
        return format(term, spec)

    def _pieces(self, message: Message) -> Iterator[str]:
        for literal, field, spec, conversion in string.Formatter().parse(message.template):
            yield literal
            if field in message.facts:
                fact = message.facts[field]
                yield repr(fact) if conversion == "r" else self.text(fact, spec or "")
            elif field in ("X", "y"):
                yield self.data(field)
            elif field and field[0].isupper():
                yield self.method(field)
            elif field:
                yield self.setting(field, spec) if spec else self.parameter(field)

    def choose(self, either: Either) -> Any:
        return either.python

    def data(self, name: str) -> str:
        return name

    def row(self, row: Row) -> str:
        return f"{row.noun} {row.number}"

    def parameter(self, name: str) -> str:
        return name

    def setting(self, name: str, value: Any) -> str:
        return f"{name}={value!r}"

    def method(self, name: str) -> str:
        return name

    def call(self, name: str, settings: dict[str, Any]) -> str:
        return f"{name}({', '.join(self.setting(*item) for item in settings.items())})"


PYTHON = Wording()


class Message(str):
    """A template and its facts, which read as Python's words for them. Facts must pickle."""

    template: str
    facts: dict[str, Any]

    def __new__(cls, template: str, /, **facts: Any) -> Self:
        draft = super().__new__(cls)
        draft.template, draft.facts = template, facts
        message = super().__new__(cls, PYTHON.text(draft))
        message.template, message.facts = template, facts
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.template,), self.facts

    def with_facts(self, **facts: Any) -> Message:
        return Message(self.template, **self.facts | facts)


def message_of(error: BaseException) -> Message | None:
    """The message of an error or a warning, if it has one that is data."""
    return error.args[0] if error.args and isinstance(error.args[0], Message) else None


@contextlib.contextmanager
def rows_numbered(rows: Any, note: str = "") -> Iterator[None]:
    """Where X holds these ``rows`` of a larger whole, let an error name its row in that whole.

    Such an error also gets the ``note``, which is followed by that row.
    """

    def renumber(row: Row) -> Row:
        if row.number >= len(rows):  # An earlier step made it.
            return row
        found.append(int(rows[row.number]))
        return row._replace(number=found[-1])

    found: list[int] = []
    try:
        yield
    except (TypeError, ValueError) as error:
        if message := message_of(error):
            error.args = (_with_rows(message, renumber), *error.args[1:])
        if found and note:
            error.add_note(f"{note} row {found[0]} of X.")
        raise


def _with_rows(term: Any, change: Callable[[Row], Row]) -> Any:
    if isinstance(term, Message):
        return term.with_facts(**{name: _with_rows(f, change) for name, f in term.facts.items()})
    return change(term) if isinstance(term, Row) else term


def check_memory(
    needed: float, free: float, place: str, what: str, advice: str, /, **facts: Any
) -> None:
    """Raise a MemoryError unless ``place`` has the bytes that are needed.

    ``what`` and ``advice`` are templates. The first ends in a verb: "The output would take".
    """
    if needed > free:
        template = what + " {needed}, but {place} has room for {free}. " + advice
        sizes = {"needed": size_text(needed), "free": size_text(free)}
        raise MemoryError(Message(template, place=place, **sizes, **facts))


def size_text(n_bytes: float) -> str:
    """A number of bytes as people read it."""
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if n_bytes < 1024:
            return f"{n_bytes:.4g} {unit}"
        n_bytes /= 1024
    return f"{n_bytes:,.1f} PiB"
