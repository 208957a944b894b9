"""SMOTE as a competent user would write it for a GPU, with each library's own search."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

K = 5
_TILE_CELLS = 1 << 29


def cdist_search(rows: Any, k: int, queries: Any = None) -> Any:
    """The k nearest rows of each query (default: each row), by ``torch.cdist`` on tiles."""
    import torch

    tiles = (rows if queries is None else queries).split(max(1, _TILE_CELLS // len(rows)))
    return torch.cat([torch.cdist(tile, rows).topk(k, largest=False).indices for tile in tiles])


def flash_search(rows: Any, k: int) -> Any:
    """The same from FlashLib's fused kernel, in bfloat16, which is its fastest form."""
    from flashlib import flash_knn

    rows = rows.bfloat16()
    return flash_knn(rows, rows, k, return_distances=False).long()


def torch_smote(X: Any, y: Any, search: Callable[[Any, int], Any]) -> tuple[Any, Any]:
    import torch

    counts = torch.bincount(y).tolist()
    X_out = X.new_empty((len(counts) * max(counts), X.shape[1]))
    y_out = y.new_empty(len(X_out))
    X_out[: len(X)], y_out[: len(X)], start = X, y, len(X)
    for label, count in enumerate(counts):
        if new := max(counts) - count:
            rows, part = X[y == label], slice(start, start + new)
            picks = torch.randint(count * K, (new,), device=X.device)
            neighbors = search(rows, K + 1)[:, 1:].reshape(-1)[picks]
            steps = torch.rand((new, 1), dtype=X.dtype, device=X.device)
            torch.lerp(rows[picks // K], rows[neighbors], steps, out=X_out[part])
            y_out[part], start = label, part.stop
    return X_out, y_out


def torch_epoch(X: Any, y: Any, batch_size: int) -> None:
    import torch

    for rows in torch.randperm(len(X), device=X.device).split(batch_size):
        X[rows], y[rows]


def faiss_search() -> Callable[[Any, Any, int], Any]:
    """A function from CuPy rows, queries and k to the nearest rows, by FAISS's flat GPU index."""
    import cupy
    import faiss
    from faiss import StandardGpuResources

    resources = StandardGpuResources()
    stream = faiss.cast_integer_to_cudastream_t(cupy.cuda.get_current_stream().ptr)
    resources.setDefaultStream(0, stream)

    def floats(array: Any) -> Any:
        return faiss.cast_integer_to_float_ptr(array.data.ptr)

    def search(rows: Any, queries: Any, k: int) -> Any:
        rows, queries = (cupy.ascontiguousarray(a, cupy.float32) for a in (rows, queries))
        distances = cupy.empty((len(queries), k), cupy.float32)
        ids = cupy.empty(distances.shape, cupy.int64)
        index = faiss.GpuIndexFlatL2(resources, rows.shape[1], faiss.GpuIndexFlatConfig())
        index.add_c(len(rows), floats(rows))
        labels = faiss.cast_integer_to_idx_t_ptr(ids.data.ptr)
        index.search_c(len(queries), floats(queries), k, floats(distances), labels)
        return ids

    return search


def cupy_smote(X: Any, y: Any, search: Callable[[Any, Any, int], Any]) -> tuple[Any, Any]:
    import cupy

    counts = cupy.bincount(y).tolist()
    X_parts, y_parts = [X], [y]
    for label, count in enumerate(counts):
        if new := max(counts) - count:
            rows = X[y == label]
            # Evenly spread fractions cost what random ones would, and need no cuRAND.
            numbers = cupy.arange(1, new + 1, dtype=cupy.float64)
            picks = (numbers * 2**0.5 % 1 * (count * K)).astype(cupy.int64)
            seeds, neighbors = rows[picks // K], search(rows, rows, K + 1)[:, 1:].ravel()[picks]
            steps = (numbers * 3**0.5 % 1).astype(X.dtype)[:, None]
            X_parts.append(seeds + steps * (rows[neighbors] - seeds))
            y_parts.append(cupy.full(new, label, y.dtype))
    return cupy.concatenate(X_parts), cupy.concatenate(y_parts)
