"""Finds and compiles the CUDA sources in ``gpusmote.kernels``."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

OPTIONS = ("--std=c++17", "--fmad=false")

#: The C++ type of each number type.
C_TYPES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "float",
    "float64": "double",
    "bool": "bool",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


def pack_sizes(kind: str) -> list[int]:
    """How many values of this type a thread may move at once, widest first."""
    bits = 8 if kind == "bool" else int(re.sub(r"\D", "", kind))
    return sorted({128 // bits, 64 // bits, 1}, reverse=True)


#: Every instantiation that may be launched, by source file.
INSTANCES = {
    "draw.cu": ["draw"],
    "exact.cu": ["distances", "smallest"],
    "interpolate.cu": [
        *(f"interpolate<{c}, {n}>" for kind, c in C_TYPES.items() for n in pack_sizes(kind)),
        *(f"{name}<{c}>" for name in ("adjust", "stretch", "gather") for c in C_TYPES.values()),
    ],
    "matmul.cu": ["matmul"],
    "shortlist.cu": [f"shortlist<{p}>" for p in ("Scalar<float>", "Scalar<double>", "Tensor")],
    "vote.cu": ["vote", *(f"adopt<u{bits}>" for bits in (8, 16, 32, 64))],
}
_FILE_OF = {name: file for file, names in INSTANCES.items() for name in names}


def _folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


def source(file_name: str) -> str:
    """One source with its headers written out, since CuPy's disk cache ignores included files."""
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (_folder() / name).read_text(encoding="utf-8")
        text = text.replace("#pragma once\n", "")
        return re.sub(r'^#include "(.+)"$', lambda match: expand(match[1]), text, flags=re.M)

    return expand(file_name)


@functools.cache
def kernel(name: str, ordinal: int) -> Any:
    """The compiled kernel ``name`` for GPU ``ordinal``, which must be the current one."""
    import cupy

    module = cupy.RawModule(code=source(_FILE_OF[name]), options=OPTIONS, name_expressions=[name])
    return module.get_function(name)
