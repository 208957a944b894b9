"""NumPy and CuPy arrays, and whatever can be viewed as one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpusmote.containers.base import Columns, Lineage, Table
from gpusmote.devices import Array, Block, Device, numbers
from gpusmote.devices.cpu import is_packed, take_rows
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.kernels import C_TYPES
from gpusmote.schema import Schema, Type
from gpusmote.schema.levels import factorize

_NAT = np.iinfo(np.int64).min
_TEXT = "OSUT"


class ArrayTable(Table):
    """An array of any shape, whose trailing axes are a row's features.

    ``kind`` names the number type where the array's own does not: bfloat16 held as uint16.
    """

    def __init__(self, array: Array, device: Device, kind: str | None = None) -> None:
        self.array, self.device, self.shape = array, device, array.shape
        self.kind = kind or ("int64" if array.dtype.kind in "mM" else array.dtype.name)

    def restore(self, array: Array) -> Any:
        """The user's kind of container around an array of their dtype and trailing shape."""
        return array

    def empty(self, n: int) -> Array:
        """Room for ``n`` rows, which :meth:`restore` hands to the user with no copy."""
        return self.device.xp.empty((n, *self.shape[1:]), self.array.dtype)

    @functools.cached_property
    def schema(self) -> Schema:
        """An array's times share one unit, which changes no neighbour, so they count as numbers."""
        if self.array.dtype.kind not in _TEXT:
            return self.untyped_schema
        types = dict.fromkeys(range(self.n_features), Type.TEXT)
        return replace(self.untyped_schema, types=types).by_type()

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        column = self._flat[:, position]
        if self.device.is_gpu:  # A few cells are quicker to copy one by one than to gather.
            found = np.array([column[row].get() for row in rows.tolist()])
        else:
            found = column[rows]
        return (numbers.widen(found, self.kind) if self.kind == "bfloat16" else found).tolist()

    @functools.cached_property
    def _flat(self) -> Array:
        return self.array.reshape(self.n_rows, self.n_features)

    @functools.cached_property
    def columns(self) -> list[Columns]:
        if self.array.dtype.kind in _TEXT:
            return []
        if self.kind not in C_TYPES:
            raise TypeError(
                f"X has dtype {self.array.dtype}, which cannot be interpolated. Use floats of up "
                "to 64 bits, integers, booleans or timestamps."
            )
        data = self._flat
        if not data.dtype.isnative:
            data = data.astype(data.dtype.newbyteorder())
        data = data.view(np.uint16 if self.kind == "bfloat16" else self.kind)
        missing = data == _NAT if self.array.dtype.kind in "mM" else None
        return [Columns(Block(data, self.kind), range(self.n_features), missing)]

    def codes(self, position: int) -> tuple[Array, int]:
        if self.device.is_gpu:
            codes, (count,) = self.codes_of([position])
            return codes[:, 0], count
        levels, codes = factorize(self._flat[:, position], self.device)
        return codes, len(levels)

    def codes_of(self, positions: Sequence[int]) -> tuple[Array, tuple[int, ...]]:
        if isinstance(self.device, Cuda):
            return self.device.level_codes(self.columns[0].block, np.array(positions))
        return super().codes_of(positions)

    def label_values(self) -> Array:
        if self.kind != "bfloat16":
            return self.array
        return self.gather(np.arange(self.n_rows)).reshape(self.shape)

    def take(self, rows: np.ndarray | Array) -> Any:
        device = self.device
        if device.is_gpu:
            return self.restore(self.array[device.xp.asarray(rows)])
        parts = device.slices(len(rows), self.n_features // 4)
        if len(parts) <= 1 or not is_packed(self.array):
            return self.restore(take_rows(self.array, rows))
        out = self.empty(len(rows))
        device.map(lambda part: self.array.take(rows[part], 0, out[part], mode="clip"), parts)
        return self.restore(out)

    def extend(self, rows: np.ndarray, counts: np.ndarray) -> Any:
        out = self.empty(self.n_rows + int(counts.sum()))
        self.device.extend(self.array, rows, counts, out)
        return self.restore(out)

    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        if not blocks:
            columns = [self._flat[lineage.donor_rows(j), j] for j in range(self.n_features)]
            out = np.stack(columns, axis=1)
        elif self.array.dtype.isnative:
            out = blocks[0].view(self.array.dtype)
        else:
            out = blocks[0].byteswap(inplace=True).view(self.array.dtype)
        return self.restore(out.reshape(len(out), *self.shape[1:]))

    def row_bytes(self) -> int:
        return self.array.itemsize * self.n_features


class ListTable(ArrayTable):
    """Nested lists of one type."""

    as_one_column = "[[value] for value in X]"

    def restore(self, array: Array) -> Any:
        return array.tolist()
