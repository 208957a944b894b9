"""Finds and compiles the CUDA sources in ``gpusmote.kernels``.

A kernel compiles at its first use. CuPy keeps it in ``CUPY_CACHE_DIR``, which must be writable.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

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


def _struct(**fields: str) -> np.dtype:
    """A CUDA struct, from the names of its fields by type. A ``pointer`` is a device address."""
    types = {"pointer": np.uint64, "i64": np.int64, "i32": np.int32, "double": np.float64}
    return np.dtype([(name, types[t]) for t, names in fields.items() for name in names.split()])


# These are passed by value, and match the structs of the same names.
ROWS = _struct(
    pointer="values codes profiles shares coordinates indicators",
    i64="width columns classes n_shares dims",
    double="penalty height",
)
BOUND = _struct(double="rho alpha gamma scale")
ALLOWANCE = _struct(double="gamma flushed blur")
CENTRES = _struct(pointer="origin folded norms margins", i64="count", double="scale")
LISTS = _struct(pointer="norms queries ceiling value id", i32="m on_chip turn turns")

# These are rows of tables, and match the structs of the same names.
ITEM = _struct(i64="first last first_span last_span part parts offset")
JOB = _struct(i64="first_block first last start stop")
RUN = _struct(i64="first offset length")


def table(struct: np.dtype, **columns: Any) -> np.ndarray:
    """An array of structs, from its fields by name, as a matrix of int64: CuPy has no structs."""
    by_field = np.array([columns[name] for name in struct.names or ()], np.int64)
    return np.ascontiguousarray(by_field.T).reshape(-1, len(by_field))


def pack(struct: np.dtype, *fields: Any) -> np.ndarray:
    """A struct argument. The caller keeps alive the contiguous arrays that it points to."""
    values = list(fields)
    for i, array in enumerate(fields):
        if struct[i] == np.uint64:
            values[i] = 0 if array is None else array.data.ptr
    return np.array(tuple(values), struct)


#: Every instantiation that may be launched, by source file. A file's kernels that are not templates
#: are compiled together, so only kernels that are used together share a file.
INSTANCES = {
    "certify.cu": ["aim", "certify"],
    "deviations.cu": ["deviations"],
    "draw.cu": ["draw"],
    "duplicates.cu": ["equal_rows"],
    "exact.cu": ["distances"],
    "expand.cu": ["expand"],
    "extent.cu": ["extent"],
    "groups.cu": [
        f"{name}<{c}>" for name in ("recentre", "assign", "needs") for c in ("float", "double")
    ],
    "in_turn.cu": ["in_turn"],
    "interpolate.cu": [
        *(f"interpolate<{c}, {n}>" for kind, c in C_TYPES.items() for n in pack_sizes(kind)),
        *(
            f"{name}<{c}>"
            for name in ("adjust", "cosine_factor", "gather", "keep_gaps")
            for c in C_TYPES.values()
        ),
    ],
    "levels.cu": [*(f"find_levels<{c}>" for c in C_TYPES.values()), "share_levels"],
    "merge.cu": ["merge"],
    "others.cu": ["others"],
    "points.cu": ["centre", "place"],
    "scan.cu": ["scan"],
    "shortlist.cu": ["shortlist<float>", "shortlist<double>"],
    "shuffle.cu": ["shuffle"],
    "take.cu": ["take"],
    "tensor.cu": [*(f"tensor<{steps}>" for steps in (2, 4, 6, 8)), "tensor_wide<2>"],
    "untag.cu": ["untag"],
    "vote.cu": ["vote", *(f"copy_categories<u{bits}>" for bits in (8, 16, 32, 64))],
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


def compiled_with(name: str) -> tuple[str, tuple[str, ...]]:
    """The file of a kernel, and the kernels that are compiled when it is."""
    file = _FILE_OF[name]
    return file, (name,) if "<" in name else tuple(n for n in INSTANCES[file] if "<" not in n)


@functools.cache
def _module(file: str, names: tuple[str, ...], ordinal: int) -> Any:
    import cupy

    return cupy.RawModule(code=source(file), options=OPTIONS, name_expressions=list(names))


@functools.cache
def kernel(name: str, ordinal: int, most_shared_bytes: int = 0) -> Any:
    """The compiled kernel ``name`` for GPU ``ordinal``, which must be the current one."""
    function = _module(*compiled_with(name), ordinal).get_function(name)
    if most_shared_bytes:
        function.max_dynamic_shared_size_bytes = most_shared_bytes
    return function
