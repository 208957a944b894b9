"""The arithmetic of each number type in NumPy: the twin of ``kernels/numbers.cuh``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

FLOATS = ("float16", "bfloat16", "float32", "float64")
_BFLOAT16_MAX = np.uint32(0x7F7F0000).view(np.float32)


def widen(values: np.ndarray, kind: str) -> np.ndarray:
    """The values as float32 where that holds every value of their type, else as float64."""
    if kind == "bfloat16":
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)


def narrow(values: np.ndarray, kind: str) -> np.ndarray:
    """Round floats to the nearest value of a type, saturating. The half types go via float32."""
    if kind in FLOATS:
        wide = np.float64 if kind == "float64" else np.float32
        top = _BFLOAT16_MAX if kind == "bfloat16" else np.finfo(kind).max
        values = np.clip(values, -top, top).astype(wide, copy=False)
        if kind != "bfloat16":
            return values.astype(kind, copy=False)
        bits = values.view(np.uint32)
        return ((bits + (0x7FFF + ((bits >> 16) & 1))) >> 16).astype(np.uint16)
    low, high = _limits(kind)
    values = np.rint(values)
    too_high = values >= float(high)  # which may round up, and then cannot be cast
    result = np.where(too_high, 0, np.maximum(values, low)).astype(kind)
    result[too_high] = high
    return result


def blend(
    seed: np.ndarray, neighbor: np.ndarray, step: np.ndarray, kind: str, out: np.ndarray
) -> None:
    """Write ``seed + step * (neighbor - seed)``. ``step`` broadcasts; ``out`` is no input."""
    if kind in ("float32", "float64"):
        _blend_floats(seed, neighbor, step, out)
    elif kind in FLOATS:
        wide = np.empty(out.shape, np.float32)
        _blend_floats(widen(seed, kind), widen(neighbor, kind), step, wide)
        out[...] = narrow(wide, kind)
    elif out.itemsize < 8 or _is_short(seed, neighbor, step):
        _blend_short_integers(seed, neighbor, step, out)
    else:
        _blend_long_integers(seed, neighbor, step, out)


def length_factors(
    seed: np.ndarray,
    neighbor: np.ndarray,
    row_step: np.ndarray,
    cell_step: np.ndarray,
    row_sums: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """What gives each blend a length between its parents' lengths; zero where nothing does."""
    child = seed + cell_step * (neighbor - seed)
    start, end, found = (np.sqrt(row_sums(v * v)) for v in (seed, neighbor, child))
    length = start + row_step * (end - start)
    return np.where((found > 0) & (length > 0), length / found, 0.0)


def _limits(kind: str) -> tuple[int, int]:
    return (0, 1) if kind == "bool" else (np.iinfo(kind).min, np.iinfo(kind).max)


def _is_short(seed: np.ndarray, neighbor: np.ndarray, step: np.ndarray) -> bool:
    """Whether these 64-bit integers, and all blends of them, are exact in float64."""
    largest = max(int(seed.max()), int(neighbor.max()), -int(seed.min()), -int(neighbor.min()))
    return largest * (1 + 2 * float(np.abs(step).max())) < 2**52


def _blend_floats(
    seed: np.ndarray, neighbor: np.ndarray, step: np.ndarray, out: np.ndarray
) -> None:
    step = step.astype(out.dtype, copy=False)
    overflows = []
    with np.errstate(all="ignore", over="call", call=lambda *_: overflows.append(True)):
        np.subtract(neighbor, seed, out=out)
        out *= step
        out += seed
        if overflows:
            half = seed * 0.5
            safe = narrow((half + step * (neighbor * 0.5 - half)) * 2, out.dtype.name)
            np.copyto(out, safe, where=~np.isfinite(out))


def _blend_short_integers(
    seed: np.ndarray, neighbor: np.ndarray, step: np.ndarray, out: np.ndarray
) -> None:
    """The rule of :func:`_blend_long_integers`, for values that float64 holds exactly."""
    move = np.subtract(neighbor, seed, dtype=np.float64)
    move *= step
    length = np.abs(move)
    length -= 0.5
    np.copysign(np.ceil(length, out=length), move, out=move)
    move += seed
    np.clip(move, *_limits(out.dtype.name), out=out, casting="unsafe")


def _blend_long_integers(
    seed: np.ndarray, neighbor: np.ndarray, step: np.ndarray, out: np.ndarray
) -> None:
    """Move from the seed by a distance rounded half down, as far as the type has room."""
    low, high = (np.uint64(limit % 2**64) for limit in _limits(out.dtype.name))
    start, end = seed.view(np.uint64), neighbor.view(np.uint64)
    above = neighbor > seed
    rises = above != (step < 0)
    length = np.ceil(np.abs(step) * np.where(above, end - start, start - end) - 0.5)
    room = np.where(rises, high - start, start - low)
    full = length >= room.astype(np.float64)
    move = np.where(full, room, np.where(full, 0, length).astype(np.uint64))
    out[...] = np.where(rises, start + move, start - move).view(out.dtype)
