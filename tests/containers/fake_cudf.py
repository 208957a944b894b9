"""The few cuDF calls that the product makes, over pandas and the CuPy stand-in.

It has no `to_numpy`, `values` or `__array__`, takes device arrays only, and has cuDF's refusals,
including those of `mode.pandas_compatible`.
"""

import collections
import types

import numpy as np
import pandas as pd
import pyarrow as pa

from tests.emulator.arrays import local, wrap

MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class Index:
    def __init__(self, host):
        self.host = host

    def take(self, indices):
        return Index(self.host.take(local(indices)))


class _Frame:
    @classmethod
    def of(cls, host):
        made = object.__new__(cls)
        made.host = host
        return made

    shape = property(lambda self: self.host.shape)
    ndim = property(lambda self: self.host.ndim)
    index = property(
        lambda self: Index(self.host.index),
        lambda self, index: setattr(self.host, "index", index.host),
    )

    def __len__(self):
        return len(self.host)

    def take(self, indices):
        return self.of(self.host.take(local(indices)))

    def reset_index(self, drop):
        return self.of(self.host.reset_index(drop=drop))

    def astype(self, dtype):
        return self.of(self.host.astype(dtype))

    def to_cupy(self):
        if any(isinstance(column.array, MASKED) for _, column in pd.DataFrame(self.host).items()):
            raise TypeError("CuPy cannot interpret pandas' nullable types")
        values = self.host.to_numpy()
        if values.dtype.kind not in "biuf":
            raise TypeError(f"CuPy does not support {values.dtype}, or nulls in it")
        return wrap(np.array(values, order="F"))


ListDtype = collections.namedtuple("ListDtype", "element_type")


def _with_nulls(array):
    """A series of Arrow's numbers, in which a null and a NaN stay apart."""
    host = pd.arrays.ArrowExtensionArray(array) if array.null_count else array.to_numpy()
    return Series.of(pd.Series(host))


class ListMethods:
    def __init__(self, lists):
        self._lists = lists

    def len(self):
        return _with_nulls(self._lists.value_lengths())

    @property
    def leaves(self):
        """As in some versions of cuDF, those of a slice are the whole column's."""
        return _with_nulls(self._lists.values)


def _list_column(data_type, size, data, mask, null_count, offset, children):
    assert (data_type, data, mask, null_count, offset) == ("LIST", None, None, 0, 0)
    assert children[0].type == pa.int32() and len(children[0]) == size + 1
    return pa.ListArray.from_arrays(*children)


class Series(_Frame):
    def __init__(self, data, nan_as_null):
        assert nan_as_null is False and data.flags.c_contiguous
        self.host = pd.Series(local(data).copy())

    dt = property(lambda self: self)
    name = property(
        lambda self: self.host.name, lambda self, name: setattr(self.host, "name", name)
    )
    list = property(lambda self: ListMethods(pa.array(self.host)))

    @property
    def dtype(self):
        stored = getattr(self.host.dtype, "pyarrow_dtype", None)
        if isinstance(stored, pa.ListType):
            return ListDtype(np.dtype(stored.value_type.to_pandas_dtype()))
        return self.host.dtype

    @classmethod
    def from_pylibcudf(cls, column):
        return cls.of(pd.Series(pd.arrays.ArrowExtensionArray(column)))

    def take(self, indices):
        """pandas would hand back the same buffers for all rows in order, which cuDF never does."""
        rows, host = local(indices), self.host
        return self.of(pd.Series(host.array.take(rows), host.index[rows], host.dtype, host.name))

    def to_pylibcudf(self):
        return pa.array(self.host.array, from_pandas=False), {}

    def mask(self, cond):
        return _with_nulls(pa.array(self.host.to_numpy(), mask=cond.host.to_numpy()))

    @property
    def null_count(self):
        return 0 if self.dtype in (np.float32, np.float64) else int(self.host.isna().sum())

    def tz_convert(self, tz):
        return self.of(self.host.dt.tz_convert(tz))

    def tz_localize(self, tz):
        return self.of(self.host.dt.tz_localize(tz))

    def astype(self, dtype):
        if self.null_count and self.host.dtype.kind in "mM":  # any cuDF column may hold nulls
            return self.of(
                self.host.dropna().astype(dtype).astype("Int64").reindex(self.host.index)
            )
        return super().astype(dtype)  # pandas too refuses to cast a null to an integer.

    def fillna(self, value):
        return self.of(self.host.fillna(value))

    def isna(self):
        return self.of(self.host.isna())

    def factorize(self):
        codes, levels = self.host.factorize()
        return wrap(codes), range(len(levels))

    def to_arrow(self):
        assert len(self) < 10, "only the distinct labels may come to the host"
        return pa.array(self.host)


class DataFrame(_Frame):
    def __init__(self, data):
        assert all(c.host.index.equals(pd.RangeIndex(len(c))) for c in data.values())
        self.host = pd.DataFrame({name: column.host for name, column in data.items()})

    columns = property(
        lambda self: self.host.columns, lambda self, names: setattr(self.host, "columns", names)
    )

    def __getitem__(self, name):
        return Series.of(self.host[name])


def concat(parts, ignore_index):
    assert len({part.dtype for part in parts}) == 1
    return Series.of(pd.concat([part.host for part in parts], ignore_index=ignore_index))


module = types.SimpleNamespace(DataFrame=DataFrame, Series=Series, concat=concat)
pylibcudf = types.SimpleNamespace(
    Column=_list_column, DataType=str, TypeId=types.SimpleNamespace(LIST="LIST")
)


class _Proxy:
    """As in `cudf.pandas`, it passes for pandas' type. It holds a cuDF object that it can give."""

    @classmethod
    def of(cls, host):
        made = cls(host)
        made.__dict__["held"] = host
        return made

    def as_gpu_object(self):
        if self.ndim == 2 and not self.columns.is_unique:
            raise ValueError("Duplicate column names are not allowed")
        return (DataFrame if self.ndim == 2 else Series).of(self.held)


class ProxyFrame(_Proxy, pd.DataFrame):
    pass


class ProxySeries(_Proxy, pd.Series):
    pass


def as_proxy_object(data):
    if isinstance(data, Index):
        return data.host
    return (ProxyFrame if isinstance(data, DataFrame) else ProxySeries).of(data.host)


accelerator = types.SimpleNamespace(
    as_proxy_object=as_proxy_object, is_proxy_object=lambda data: isinstance(data, _Proxy)
)
