"""Random numbers as a pure function of a key and a counter.

The generator is SplitMix64 (Steele, Lea and Flood, 2014): word ``i`` of a key is that generator's
``i``-th output when seeded with the key. ``kernels/draw.cu`` has the same few lines.
"""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from gpusmote.errors import Either, Message

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
_LOW_HALF = np.uint64(0xFFFFFFFF)
# The temporary arrays of this many words stay in a core's cache.
_WORDS_AT_ONCE = 1 << 14


def words(key: Any, counters: Any) -> np.ndarray:
    """One 64-bit word for each counter; ``key`` is one key or one for each counter."""
    z = np.array(counters, dtype=np.uint64, ndmin=1)
    z += 1
    z *= _GOLDEN
    z = z + np.asarray(key, dtype=np.uint64)
    z ^= z >> 30
    z *= _MIX[0]
    z ^= z >> 27
    z *= _MIX[1]
    z ^= z >> 31
    return z


def subkey(key: int, *path: int) -> int:
    """The key of an independent stream, named by a path of small numbers."""
    for step in path:
        key = int(words(key, step)[0])
    return key


def below(word: np.ndarray, n: Any) -> np.ndarray:
    """Whole numbers in ``[0, n)`` for ``n < 2**32``: the high half of ``word * n``."""
    high = (word >> 32) * n
    high += ((word & _LOW_HALF) * n) >> 32
    return (high >> 32).view(np.int64)


def steps(word: np.ndarray) -> np.ndarray:
    """λ = (2j + 1) / 2**24 for the low 23 bits j: exact in float32, never 0, 1/2 or 1."""
    return ((word & 0x7FFFFF).view(np.int64) + 0.5) * 2.0**-23


def normals(word: np.ndarray) -> np.ndarray:
    """Standard normal numbers, by the inverse of the distribution function."""
    from scipy.special import ndtri

    return ndtri(((word >> 12).view(np.int64) + 0.5) * 2.0**-52)


def permutation(key: int, n: int, count: int | None = None) -> np.ndarray:
    """The first ``count`` entries (default: all) of a random order of ``range(n)``."""
    tagged, mask = np.empty(n, np.uint64), np.uint64((1 << n.bit_length()) - 1)
    for start in range(0, n, _WORDS_AT_ONCE):
        position = np.arange(start, min(start + _WORDS_AT_ONCE, n), dtype=np.uint64)
        np.bitwise_or(words(key, position) & ~mask, position, out=tagged[start:][: len(position)])
    if count is not None and count < n:
        tagged.partition(count)
        tagged = tagged[:count].copy()
    tagged.sort()
    tagged &= mask
    return tagged.view(np.int64)


def check_random_state(random_state: Any) -> None:
    """Raise unless ``random_state`` is something that :func:`key_from` accepts."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        return
    if not isinstance(random_state, numbers.Integral) or not 0 <= int(random_state) < 2**64:
        raise ValueError(
            Message(
                "{random_state} must be {forms}; got {value}.",
                forms=Either(
                    "None, an int from 0 to 2**64 - 1, or a NumPy Generator or RandomState",
                    "a whole number from 0 to 2**64 - 1",
                ),
                value=repr(random_state),
            )
        )


def key_from(random_state: Any) -> int:
    """The key of an int, or one drawn from a generator (NumPy's global one for ``None``)."""
    if isinstance(random_state, numbers.Integral):
        return subkey(int(random_state), 0)
    return int.from_bytes((np.random if random_state is None else random_state).bytes(8), "little")
