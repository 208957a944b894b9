"""The epochs of a random sampler as row numbers, for a ``DataLoader`` over any data set."""

from __future__ import annotations

import copy
import itertools
import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import Dataset, DistributedSampler

from gpusmote.containers import as_table, is_instance, read_once
from gpusmote.containers.arrays.dense import ListTable
from gpusmote.core import strategy
from gpusmote.core.label_sets import LabelSets
from gpusmote.devices import Cpu
from gpusmote.devices.base import ceil_div
from gpusmote.samplers.params import check_params
from gpusmote.samplers.random_over import RandomOverSampler
from gpusmote.samplers.random_under import RandomUnderSampler
from gpusmote.samplers.support.common import describe
from gpusmote.training.blocks import RowNumbers
from gpusmote.training.epochs import Epochs
from gpusmote.training.resampled import Given


# Lightning shares out any sampler but a DistributedSampler, which would do that twice.
class BalancedSampler(Epochs[Iterator[int]], DistributedSampler[int]):
    """A torch ``Sampler`` that balances any data set from its labels alone.

    Each pass is a new, shuffled epoch with exact class counts. It has the rows that the sampler's
    ``batches`` would serve, and the same ``epoch``, ``set_epoch`` and ``state_dict``.

    Parameters
    ----------
    y : array, tensor, series, list or Hugging Face column
        The label of each row, or a matrix of 0s and 1s with a column for each label. A row with
        several labels is repeated by its rarest, and a row with none appears once.
    sampler : RandomOverSampler, RandomUnderSampler or None, default=None
        Its ``sampling_strategy`` gives the counts. None is ``RandomOverSampler()``.
    random_state : int, Generator, RandomState or None, default=None
        None leaves the sampler's own.
    rank, world_size : int or None, default=None
        This process's share of each epoch. They default to ``torch.distributed``'s, and every rank
        must then make this call and each pass. Where an ``Accelerator`` exists, the default is the
        whole epoch, since its ``prepare`` shares out the loader.

    Examples
    --------
    >>> y = [0, 0, 0, 0, 1]
    >>> sorted(BalancedSampler(y))
    [0, 1, 2, 3, 4, 4, 4, 4]
    """

    def __init__(
        self,
        y: Any,
        sampler: RandomOverSampler | RandomUnderSampler | None = None,
        *,
        random_state: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        sampler = _own_copy(sampler, random_state)
        y, sampler.sampling_strategy = _as_classes(y, sampler)
        self._is_placed = rank is not None or world_size is not None
        no_features = np.broadcast_to(False, (len(y), 1))
        Epochs.__init__(self, sampler, Given(no_features, y), True, rank, world_size)

    @property
    def _share(self) -> tuple[int, int]:
        accelerate = sys.modules.get("accelerate.state")
        if not self._is_placed and accelerate is not None and accelerate.is_initialized():
            return 0, 1
        return self.rank, self.world_size

    @property
    def num_replicas(self) -> int:
        """``world_size``, under the name that a ``DistributedSampler`` gives it."""
        return self.world_size

    def set_epoch(self, epoch: int, start: int | None = None) -> None:
        """Choose the epoch of the next pass, and how many of its rows the ranks have had in all."""
        # Accelerate may iterate on rank 0 alone, but it sets the epoch on all.
        self._join_group()
        super().set_epoch(epoch, start)

    def __iter__(self) -> Iterator[int]:
        # No Python code runs for a row, but only for each part of many rows.
        return itertools.chain.from_iterable(self._pass())

    def _parts(self, epoch: int, rows: RowNumbers) -> Iterator[Iterator[int]]:
        order = rows(Cpu())
        for start in range(0, len(order), Cpu.draw_rows):
            yield iter(
                self._data.parents(epoch, order[start : start + Cpu.draw_rows]).seed.tolist()
            )

    def _go_to(self, epoch: int, start: int) -> None:
        super()._go_to(epoch, start)
        self._unserved: Iterator[int] = iter(())

    def _record(self, part: Iterator[int], number: int) -> None:
        self._position += operator.length_hint(part) * self._rows_per_step
        self._unserved, self._is_used = part, True

    def _served(self) -> int:
        return self._position - operator.length_hint(self._unserved) * self._rows_per_step


def _own_copy(sampler: Any, random_state: Any) -> Any:
    """A checked copy of a sampler that only repeats or removes rows."""
    sampler = RandomOverSampler() if sampler is None else copy.copy(sampler)
    if not isinstance(sampler, (RandomOverSampler, RandomUnderSampler)):
        raise TypeError(
            "BalancedSampler gives row numbers, so it needs RandomOverSampler or "
            f"RandomUnderSampler; got {describe(sampler)}. For new rows, use ResampledDataset."
        )
    if random_state is not None:
        sampler.random_state = random_state
    check_params(sampler)
    if not sampler.copies_rows:
        raise ValueError(
            "BalancedSampler gives row numbers, so it cannot add the noise of shrinkage. Pass "
            "shrinkage=None, or use ResampledDataset."
        )
    return sampler


def _as_classes(y: Any, sampler: Any) -> tuple[Any, Any]:
    """One class for each row, and the ``sampling_strategy`` for those classes."""
    if isinstance(y, Dataset) or is_instance(y, "datasets.arrow_dataset", "Dataset"):
        raise TypeError(
            "BalancedSampler needs the labels, and not the data set. Pass its `targets`, its label "
            "column, or a list with the label of each row."
        )
    y, asked = read_once(y), sampler.sampling_strategy
    table = as_table(y, Cpu(), "y")
    if not table.shape or not table.n_rows:
        raise ValueError(f"y must have a label for each row, but has shape {table.shape}.")
    if table.n_features == 1 and not table.schema.widths:
        # A list is slow to read, so its array is kept.
        return (table.array if isinstance(table, ListTable) else y), asked
    with table.scope():
        labels = LabelSets(table)
        if callable(asked):
            asked = asked(y)
    return _by_rarest_label(labels, asked, sampler.traits.sampling_type)


def _by_rarest_label(labels: LabelSets, asked: Any, kind: str) -> tuple[np.ndarray, Any]:
    """Each row's rarest label, and the final counts that scale its rows as that label is scaled.

    Giving each such class the label's own final count would repeat without measure the few rows
    that have a common label and no other.
    """
    rarest = np.full(labels.table.n_rows, -1, np.int32)
    for code in np.argsort(-labels.counts, kind="stable").tolist():
        rarest[labels.rows(code)] = code
    sizes = np.bincount(rarest + 1, minlength=len(labels.counts) + 1)[1:].tolist()
    final = {}
    for code, count in strategy.requested_counts(asked, labels, kind).items():
        present = int(labels.counts[code])
        wanted = present + count if kind == strategy.OVER else count
        if sizes[code]:
            final[code] = ceil_div(sizes[code] * wanted, present)
    # A percentage also says that the rows of a class take turns, which counts do not.
    is_one_hot = sum(sizes) == labels.counts.sum() == len(rarest)
    return rarest, asked if is_one_hot and strategy.is_percentage(asked) else final
