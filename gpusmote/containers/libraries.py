"""Recognises other libraries' containers, without importing a library that the user has not."""

from __future__ import annotations

import sys
from typing import Any


def is_instance(data: Any, module: str, *names: str) -> bool:
    """Whether ``data`` is of one of a module's classes."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(isinstance(data, getattr(loaded, name, ())) for name in names)


def is_lazy(data: Any) -> bool:
    """Whether ``data`` is a Dask collection."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)


def is_accelerated(data: Any) -> bool:
    """Whether ``data`` is a frame or series of a ``cudf.pandas`` that can wrap output too."""
    accelerator: Any = sys.modules.get("cudf.pandas")
    if not hasattr(accelerator, "as_proxy_object"):
        return False
    return accelerator.is_proxy_object(data) and is_instance(data, "pandas", "DataFrame", "Series")
