"""The few cuDF calls that the product makes, over pandas and the CuPy stand-in.

It has no `to_numpy`, `values` or `__array__`, takes device arrays only, and has cuDF's refusals.
"""

import types

import numpy as np
import pandas as pd
import pyarrow as pa

from tests.emulator.arrays import local, wrap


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

    def to_cupy(self):
        values = self.host.to_numpy()
        if values.dtype.kind not in "biuf":
            raise TypeError(f"CuPy does not support {values.dtype}, or nulls in it")
        return wrap(np.array(values, order="F"))


class Series(_Frame):
    def __init__(self, data, nan_as_null):
        assert nan_as_null is False and data.flags.c_contiguous
        self.host = pd.Series(local(data).copy())

    dtype = property(lambda self: self.host.dtype)
    dt = property(lambda self: self)

    @property
    def null_count(self):
        return 0 if self.dtype == np.float64 else int(self.host.isna().sum())

    def tz_convert(self, tz):
        return self.of(self.host.dt.tz_convert(tz))

    def tz_localize(self, tz):
        return self.of(self.host.dt.tz_localize(tz))

    def astype(self, dtype):
        if self.null_count and dtype == "int64":  # any cuDF column may hold nulls
            return self.of(
                self.host.dropna().astype(dtype).astype("Int64").reindex(self.host.index)
            )
        return self.of(self.host.astype(dtype))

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
