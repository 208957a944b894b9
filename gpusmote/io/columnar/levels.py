"""Gives a dictionary column the same dictionary in every batch, whichever part that came from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


class Levels:
    """The entries of all of a column's dictionaries, in the order in which they were met."""

    def __init__(self, dtype: pa.DataType, dictionaries: Iterable[pa.Array]) -> None:
        each = [dictionary.cast(dtype.value_type).drop_null() for dictionary in dictionaries]
        self._values = pa.chunked_array(each, dtype.value_type).unique()
        is_ordered = dtype.ordered and all(map(self._agrees_in_order, each))
        fits = len(self._values) < 2 ** (dtype.index_type.bit_width - 1)
        indices = dtype.index_type if fits else pa.int32()
        self.type = pa.dictionary(indices, dtype.value_type, is_ordered)

    def _agrees_in_order(self, dictionary: pa.Array) -> bool:
        places = pc.index_in(dictionary, self._values).to_numpy()
        return bool((places[1:] > places[:-1]).all())

    def encode(self, column: Any) -> Any:
        if pa.types.is_dictionary(column.type):
            places = pc.index_in(column.dictionary.cast(self._values.type), self._values)
            indices = places.take(column.indices).cast(self.type.index_type)
        else:  # The column has no values in this part, and so no type.
            indices = pa.nulls(len(column), self.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, self._values, ordered=self.type.ordered)
