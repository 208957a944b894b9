"""Recognises ids and codes by a column's name. A value between two of them means nothing."""

from __future__ import annotations

import functools
import re
from collections.abc import Hashable

from gpusmote.schema.columns import Role

#: A word starts after punctuation, or at a capital, as in customerId and HTTPStatus.
_WORD = re.compile(r"[A-Z]{2,}s\b|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+|#")
_THING = (
    "account|card|case|claim|client|customer|device|employee|invoice|item|member|order|patient|"
    "phone|policy|product|record|row|serial|session|store|ticket|transaction|user"
)
#: These patterns match a whole name, in lower case and with a space between its words.
_QUANTITY = re.compile(r"(is|has|n|num|count|(number|no|lines) of) .*|.* (count|length|age|score)")
_ID = re.compile(
    r"(.* )?(ids?|uid|uuid|guid|identifier)( [xy])?"  # pandas adds the suffixes in a merge.
    r"|id [^\W\d]+"
    rf"|(.* )?({_THING})id"
    r"|index|unnamed \d+"
)
_CODE = re.compile(
    rf"(.* )?({_THING}) ?(number|num|nbr|nr|no|#)"
    r"|(.* )?(code|key|sku|ssn|isbn|zip|zipcode|postcode)"
)
#: Each name of an id or a code has one of these in it. That rules out most names quickly.
_HINT = re.compile(r"id|index|unnamed|num|nbr|nr|no|#|code|key|sku|ssn|isbn|zip")
_TOKENS = re.compile(r"(.* )?(input ids|token ids|tokens|attention mask)")
#: The names under which pandas and Dask store an index that has no name of its own.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_unnamed_index(name: Hashable) -> bool:
    return isinstance(name, str) and _UNNAMED_INDEX.fullmatch(name) is not None


def _words(name: Hashable) -> str:
    return " ".join(_WORD.findall(name)).lower() if isinstance(name, str) else ""


def names_tokens(name: Hashable) -> bool:
    """Whether this is the name of a list that a tokeniser makes."""
    return _TOKENS.fullmatch(_words(name)) is not None


@functools.lru_cache(1 << 16)
def role_of_name(name: Hashable) -> Role | None:
    """``COPIED`` for the name of an id, ``CATEGORY`` for that of a code, and else None."""
    if not (isinstance(name, str) and _HINT.search(name.lower())):
        return None
    words = _words(name)
    is_id = _ID.fullmatch(words)
    if not (is_id or _CODE.fullmatch(words)) or _QUANTITY.fullmatch(words):
        return None
    return Role.COPIED if is_id else Role.CATEGORY
