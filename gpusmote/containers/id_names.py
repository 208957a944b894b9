"""Recognises ids by a column's name. A value between two ids is another thing's id, or no id."""

from __future__ import annotations

import re

#: A word starts after punctuation, or at a capital, as in customerId and HTTPStatus.
_WORD = r"[A-Z]{2,}s\b|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+|#"
_THING = (
    "account|acct|application|article|batch|booking|branch|campaign|card|case|claim|client|company|"
    "contract|cust|customer|device|doc|document|driver|emp|employee|event|group|household|image|"
    "invoice|item|loan|member|merchant|movie|order|passenger|patient|person|player|policy|post|"
    "product|record|ref|reference|request|row|sample|seller|serial|session|shop|site|store|student|"
    "subject|supplier|ticket|tracking|transaction|trip|txn|user|vendor|visit|visitor"
)
#: These patterns match a whole name, in lower case and with a space between its words.
_NOT_AN_ID = re.compile(r"(is|has|n|num|count|lines|length|(number|no) of) .*")
_ID = re.compile(
    r"(.* )?(ids?|uid|uuid|guid|identifier)( [\dxy])?"  # pandas adds the suffixes in a merge
    r"|(.* )?id (?!(count|length|age|score)$)\D+"
    rf"|(.* )?({_THING})id"
    r"|unnamed \d+"
)
#: Text under one of these names is a category, and fractions are a quantity.
_WHOLE_NUMBER_ID = re.compile(
    rf"(.* )?({_THING}) ?(number|num|nbr|nr|no|#|key|code|ref|index|idx)"
    r"|(.* )?(code|pk|fk|sk|sku|ssn|isbn|ean|upc|mrn|imei|zip|zipcode|postcode)( number| no)?"
    r"|.* key|(.* )?(phone|telephone|mobile) (number|no)"
    r"|key|index|idx|level 0|row|no|nr|#|serial|(s|sl|sr) no|phone|telephone"
)


def is_id_name(name: str, is_integer: bool) -> bool:
    """Whether a column of this name is an id. Some names mean that only for whole numbers."""
    words = " ".join(re.findall(_WORD, name)).lower()
    if _NOT_AN_ID.fullmatch(words):
        return False
    if is_integer and _WHOLE_NUMBER_ID.fullmatch(words):
        return True
    return bool(_ID.fullmatch(words))
