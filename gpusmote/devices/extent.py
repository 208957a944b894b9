"""The ranges of columns in NumPy: the twin of ``kernels/extent.cu``."""

from __future__ import annotations

import numpy as np

from gpusmote.devices.base import Device

_TILES_AT_ONCE = 128  # One reduction takes this many, and Ctrl-C must wait for it.


def spread(device: Device, values: np.ndarray) -> float:
    """Half the widest range of a column; not finite if some value is not."""
    n = len(values)
    # Side by side, several short rows make one long one, which NumPy reduces much faster.
    abreast = max(1, min(n, 256 // values.shape[1]))
    wide, rest = values[: n - n % abreast].reshape(n // abreast, -1), values[n - n % abreast :]
    parts = [wide[part] for part in device.slices(len(wide), wide.shape[1] // _TILES_AT_ONCE)]
    found = [end.reshape(abreast, -1) for p in parts for end in (p.min(axis=0), p.max(axis=0))]
    ends = np.concatenate([*found, rest]).astype(np.float64, copy=False)
    low, high = ends.min(axis=0), ends.max(axis=0)
    with np.errstate(invalid="ignore"):
        return float((high / 2 - low / 2 + (high != low) * 5e-324).max())


def has_tiny_pool(device: Device, values: np.ndarray, edges: np.ndarray, tiny: float) -> bool:
    """Whether the spread of the rows between two of ``edges`` is positive but under ``tiny``."""
    if values.dtype != np.float64:
        return False
    with np.errstate(all="ignore"):  # A pool's first and last rows nearly always settle it.
        gaps = abs(values[edges[:-1]] - values[edges[1:] - 1]).max(axis=1)
    pools = (values[edges[p] : edges[p + 1]] for p in np.flatnonzero(gaps < 2 * tiny))
    return any(0 < spread(device, pool) < tiny for pool in pools)
