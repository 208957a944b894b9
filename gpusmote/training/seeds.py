"""Writes a ``random_state`` down as text, so that another process can draw the same rows."""

from __future__ import annotations

import hashlib
import json
import numbers
from typing import Any

import numpy as np

from gpusmote.devices import rng

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


class _Key:
    """Stands for the generator that once gave these bytes to :func:`rng.key_from`."""

    def __init__(self, key: int) -> None:
        self._key = key

    def bytes(self, length: int) -> bytes:
        return self._key.to_bytes(length, "little")


def record(random_state: Any) -> str:
    """The text of an int or a ``RandomState``, or of a key that is drawn now from anything else."""
    if isinstance(random_state, numbers.Integral):
        return json.dumps({"int": int(random_state)})
    if isinstance(random_state, np.random.RandomState):
        state = random_state.get_state(legacy=False)
        return json.dumps({"RandomState": state}, default=lambda array: array.tolist())
    return json.dumps({"key": rng.key_from(random_state)})


def replay(text: str, own: Any) -> Any:
    """A ``random_state`` that gives the recorded draws: ``own``, if it is that ``RandomState``."""
    if isinstance(own, np.random.RandomState) and record(own) == text:
        return own
    try:
        ((kind, value),) = json.loads(text).items()
        if kind == "RandomState":
            state = np.random.RandomState(_BIT_GENERATORS[value["bit_generator"]]())
            state.set_state(value)
            return state
        key = int(np.uint64(value))
        if kind not in ("int", "key"):
            raise KeyError(kind)
        return key if kind == "int" else _Key(key)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"The recorded random_state cannot be read: {text!r:.80}.") from error


def order_key(text: str) -> int:
    """The key that shuffles epochs. Drawing it would move a ``RandomState`` on."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")
