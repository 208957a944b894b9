"""SMOTE on the hidden features of one batch, in torch's own operations.

No shape and no branch depends on a tensor's values, so the host never waits for the device, and
``torch.compile`` sees one graph. The library's search cannot offer that: it decides from its
results whether to go round again.
"""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpusmote.training.epochs import whole_number

# The weight of the rarest class. Weights are stored as integers, which `model.half()` leaves alone.
_TOP_WEIGHT = 2**40


class SMOTELayer(torch.nn.Module):
    """Appends ``n_new`` SMOTE rows to a batch in training, and changes nothing in evaluation.

    Each row is drawn as a seed row in inverse proportion to its class's count. A new row lies
    between its seed row and one of the seed row's nearest rows of that class in the batch, and its
    gradient reaches both. Draws come from torch's generator for the batch's device.

    Parameters
    ----------
    n_new : int
        The rows to append.
    k_neighbors : int, default=5
        It shrinks for a class with too few rows in the batch, and a lone row is repeated.
    class_counts : sequence, tensor, dict or None, default=None
        The size of each class in the training set, by label from 0 up, such as ``y.bincount()``.
        A class with no count is as rare as the rarest. The weights are a buffer, which moves with
        ``to(device)``. None counts the classes in each batch, so each class in it gets as many new
        rows on average.

    Notes
    -----
    Neighbours come from this batch on this rank, so the layer cannot add a class that the batch
    lacks. ``h`` and ``y`` keep their dtypes.

    Distances are taken in float64, whatever the dtype, autocast or TF32 settings. On Apple's GPUs
    they are float32. Ties may fall either way, so the rows can differ between devices.

    The layer needs no CuPy, never waits for the device, and compiles with ``fullgraph=True``. It
    costs one product of ``n_new`` by n by the features, and a matrix of ``n_new`` by n.

    Examples
    --------
    >>> h, y = torch.randn(8, 16), torch.tensor([0, 0, 0, 0, 0, 0, 1, 1])
    >>> h, y = SMOTELayer(n_new=4)(h, y)
    >>> h.shape, y.shape
    (torch.Size([12, 16]), torch.Size([12]))
    """

    class_weights: Tensor | None

    def __init__(self, n_new: int, k_neighbors: int = 5, class_counts: Any = None) -> None:
        super().__init__()
        self.n_new = whole_number("n_new", n_new, 0)
        self.k_neighbors = whole_number("k_neighbors", k_neighbors, 1)
        weights = None if class_counts is None else _class_weights(class_counts)
        self.register_buffer("class_weights", weights)

    def extra_repr(self) -> str:
        return f"n_new={self.n_new}, k_neighbors={self.k_neighbors}"

    def forward(self, h: Tensor, y: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The batch and its labels, followed in training by the new rows and theirs.

        Parameters
        ----------
        h : Tensor of shape (n, ...)
            Floating-point features. Trailing axes count as one row.
        y : Tensor of shape (n,) or (n, 1)
            Labels, on the same device. Evaluation does not need them.
        """
        if not self.training or self.n_new == 0:
            return h, y
        y = _checked_labels(h, y)
        rows = h.reshape(h.shape[0], -1)
        labels = _sortable(y)
        class_size, first_of_class = _classes(labels)

        weights = self._seed_weights(labels, class_size)
        seeds = torch.multinomial(weights, self.n_new, replacement=True)
        nearest = _nearest(rows.detach(), labels, first_of_class, seeds, self.k_neighbors)
        n_choices = (class_size[seeds] - 1).clamp(max=self.k_neighbors)
        choice, step = torch.rand(2, self.n_new, 1, dtype=torch.float32, device=h.device)
        rank = (choice * n_choices[:, None]).long()
        chosen = nearest.gather(1, rank)[:, 0]
        neighbors = torch.where(n_choices > 0, chosen, seeds)

        # A step in half precision would take only a few hundred values.
        wide = rows.to(torch.promote_types(h.dtype, torch.float32))
        start, end = wide.index_select(0, seeds), wide.index_select(0, neighbors)
        output = torch.cat([wide, torch.lerp(start, end, step.to(wide.dtype))])
        return output.to(h.dtype).reshape(-1, *h.shape[1:]), torch.cat([y, y[seeds]])

    def _seed_weights(self, labels: Tensor, class_size: Tensor) -> Tensor:
        if self.class_weights is None:
            return 1 / class_size.float()
        try:
            return self.class_weights.index_select(0, labels.long()).float()
        except IndexError:
            raise ValueError(
                f"y has a label outside 0 to {len(self.class_weights) - 1}, the classes of "
                "class_counts. Give a count for every class, or pass class_counts=None."
            ) from None


def _checked_labels(h: Any, y: Any) -> Tensor:
    """``y``, once the types and shapes of a batch have been checked."""
    if not isinstance(h, Tensor) or not isinstance(y, Tensor):
        raise TypeError(
            f"In training, h and y must be tensors; got {type(h).__name__} and "
            f"{type(y).__name__}. Call layer(h, y), or model.eval() to predict."
        )
    if not h.is_floating_point():
        raise TypeError(
            f"h must hold floating-point features; got {h.dtype}. Put the layer after the "
            "embedding or encoder, or pass h.float()."
        )
    if h.ndim == 0 or h.numel() == 0:
        raise ValueError(f"h has shape {tuple(h.shape)}, and so no row to interpolate.")
    if y.shape not in ((h.shape[0],), (h.shape[0], 1)):
        raise ValueError(
            f"y must have one label for each of the {h.shape[0]} rows of h; got shape "
            f"{tuple(y.shape)}. For one-hot labels, pass y.argmax(1)."
        )
    return y


def _sortable(y: Tensor) -> Tensor:
    """Labels that ``searchsorted`` takes. Missing ones form a class of their own."""
    labels = y.nan_to_num(nan=-torch.inf) if y.is_floating_point() else y.long()
    return labels.reshape(-1).contiguous()


def _classes(labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, how many rows its class has in the batch, and which of them comes first."""
    ordered, order = labels.sort(stable=True)
    start = torch.searchsorted(ordered, labels)
    stop = torch.searchsorted(ordered, labels, right=True)
    return stop - start, order[start]


def _nearest(rows: Tensor, labels: Tensor, first_of_class: Tensor, seeds: Tensor, k: int) -> Tensor:
    """Each seed's k nearest other rows of its class, nearest first, and then any rows as filler."""
    # Distances come from one matrix product, whose terms cancel for rows far from the origin. So
    # each class is moved to the origin, and the product is in float64, which TF32 settings do not
    # reach either. Apple's GPUs have no float64.
    points = rows.to(torch.float32 if rows.device.type == "mps" else torch.float64, copy=True)
    points -= points.index_select(0, first_of_class)
    # A seed's own norm would not change its order. Autocast leaves an in-place product alone.
    scores = torch.linalg.vector_norm(points, dim=1).square().repeat(seeds.shape[0], 1)
    scores.addmm_(points.index_select(0, seeds), points.T, alpha=-2)

    # A row that has overflowed must still come before those of other classes.
    scores.nan_to_num_(nan=torch.finfo(scores.dtype).max)
    scores.masked_fill_(labels[seeds, None] != labels, torch.inf)
    scores.scatter_(1, seeds[:, None], torch.inf)
    return scores.topk(min(k, rows.shape[0]), largest=False).indices


def _class_weights(class_counts: Any) -> Tensor:
    """By label, whole numbers in inverse proportion to the counts."""
    if hasattr(class_counts, "items"):
        class_counts = _by_label(dict(class_counts.items()))
    elif hasattr(class_counts, "tolist"):
        class_counts = class_counts.tolist()
    message = (
        "class_counts must hold a count of 0 or more for each class, not all 0, such as "
        f"y.bincount(); got {class_counts!r:.80}."
    )
    try:
        counts = np.array([float(count) for count in class_counts])
    except (TypeError, ValueError):
        raise ValueError(message) from None
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.any()):
        raise ValueError(message)
    rarest = counts[counts > 0].min()
    weights = np.ceil(_TOP_WEIGHT * (rarest / np.maximum(counts, rarest)))
    return torch.tensor(weights, dtype=torch.int64)


def _by_label(counts: dict[Any, Any]) -> list[Any]:
    """A dict's counts as a list, with 0 for each label that it skips."""
    for label in counts:
        is_number = isinstance(label, (numbers.Real, np.bool_))
        if not is_number or label < 0 or not float(label).is_integer():
            raise ValueError(
                f"The labels in class_counts must be whole numbers from 0 up; got {label!r}. "
                "Number the classes so, and pass y.bincount()."
            )
    return [counts.get(label, 0) for label in range(int(max(counts, default=-1)) + 1)]
