"""The epochs of a random sampler as row numbers, for a ``DataLoader`` over any data set."""

from __future__ import annotations

import copy
import itertools
import operator
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from gpusmote.containers import Table, as_table, is_instance, read_once
from gpusmote.containers.arrays.dense import ListTable
from gpusmote.core import strategy
from gpusmote.core.label_sets import LabelSets
from gpusmote.core.targets.base import host_values
from gpusmote.devices import Cpu
from gpusmote.devices.base import ceil_div
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.params import check_params
from gpusmote.samplers.random_over import RandomOverSampler
from gpusmote.samplers.random_under import RandomUnderSampler
from gpusmote.samplers.support.common import describe
from gpusmote.torch.trainer import epoch_callback
from gpusmote.training.blocks import RowNumbers
from gpusmote.training.epochs import Epochs
from gpusmote.training.resampled import Given

_USE_DATASET = "use ResampledDataset, with the features in one array, tensor or frame."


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
        Its ``sampling_strategy`` gives the counts, and it is not changed. None is
        ``RandomOverSampler()``. It cannot have ``shrinkage``.
    random_state : int, Generator, RandomState or None, default=None
        Replaces the sampler's own, unless it is None.
    rank, world_size : int or None, default=None
        This process's share of each epoch. They default to ``torch.distributed``'s, and every rank
        must then make this call and each pass. Where an ``Accelerator`` exists, the default is the
        whole epoch, since its ``prepare`` shares out the loader.

    Notes
    -----
    Any pass that serves a row uses up its epoch. A pass holds 8 bytes for each row of the epoch.

    With several labels a row, ``sampling_strategy`` applies to the counts of the labels, which go
    by column name or position. Each row is repeated or dropped at the rate of its rarest label.

    Lightning sets the epoch, and does not share this sampler out again, because it is a
    ``DistributedSampler``. Pass it as the loader's ``sampler``, and not inside a ``batch_sampler``.
    To resume within an epoch, use torchdata's ``StatefulDataLoader``. When Lightning resumes
    between epochs, a loader with workers serves the rows of epoch 0 once more, as it does with
    torch's own sampler.

    A loader that Accelerate has prepared sets the epoch itself. To resume, call that loader's
    ``set_epoch``, and then ``accelerator.skip_first_batches``. For a loader that you do not
    prepare, pass ``rank`` and ``world_size``.

    The Hugging Face Trainer takes a sampler only from a subclass. With an int ``random_state`` and
    the callback, it resumes rightly in any number of processes::

        sampler = BalancedSampler(data["label"], random_state=0)

        class BalancedTrainer(Trainer):
            def _get_train_sampler(self, train_dataset=None):
                return sampler

        callbacks = [sampler.trainer_callback()]
        trainer = BalancedTrainer(model, arguments, train_dataset=data, callbacks=callbacks)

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
        y = read_once(y)
        labels = _read_labels(y)
        sampler = _own_copy(sampler, random_state)
        if isinstance(labels, LabelSets):
            asked, kind = sampler.sampling_strategy, sampler.traits.sampling_type
            asked = asked(y) if callable(asked) else asked
            labels, sampler.sampling_strategy = _by_rarest_label(labels, asked, kind)
        self._is_placed = rank is not None or world_size is not None
        no_features = np.broadcast_to(False, (len(labels), 1))
        Epochs.__init__(self, sampler, Given(no_features, labels), True, rank, world_size)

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
        # Accelerate may iterate on rank 0 alone, but it sets the epoch on all.
        self._join_group()
        super().set_epoch(epoch, start)

    def trainer_callback(self) -> Any:
        """A callback with which the Hugging Face Trainer calls :meth:`set_epoch`.

        Without it, a run that resumes within an epoch in several processes gets the rows of
        epoch 0. The class's notes have the whole recipe.
        """
        return epoch_callback(self.set_epoch)

    def __iter__(self) -> Iterator[int]:
        # No Python code runs for a row, but only for each part of many rows.
        return itertools.chain.from_iterable(self._pass())

    def _parts(self, epoch: int, rows: RowNumbers) -> Iterator[Iterator[int]]:
        order = rows(Cpu())
        for start in range(0, len(order), Cpu.draw_rows):
            parents = self._data.parents(epoch, order[start : start + Cpu.draw_rows])
            yield iter(parents.seed.tolist())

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
        advice = f" For new rows, {_USE_DATASET}" if isinstance(sampler, OverSampler) else ""
        raise TypeError(
            "BalancedSampler gives row numbers, so it needs RandomOverSampler or "
            f"RandomUnderSampler; got {describe(sampler)}.{advice}"
        )
    if random_state is not None:
        sampler.random_state = random_state
    check_params(sampler)
    if not sampler.copies_rows:
        raise ValueError(
            "BalancedSampler gives row numbers, so it cannot add the noise of shrinkage. Pass "
            f"shrinkage=None, or {_USE_DATASET}"
        )
    return sampler


def _read_labels(y: Any) -> Any:
    """``y`` itself if it has one label a row, and else its :class:`LabelSets`.

    The samplers' own errors would advise SMOTER and MLSMOTE, which give no row numbers.
    """
    is_records = isinstance(y, (list, tuple)) and any(isinstance(row, Mapping) for row in y[:1])
    is_data_set = is_instance(y, "datasets.arrow_dataset", "Dataset")
    if is_records or is_data_set or isinstance(y, (Dataset, DataLoader)):
        raise TypeError(
            "BalancedSampler needs the labels, and not the data set. Pass its `targets`, its label "
            "column, or a list with the label of each row."
        )
    try:
        table = as_table(y, Cpu(), "y")
        if table.shape and table.n_rows and (table.n_features != 1 or table.schema.widths):
            with table.scope():
                return LabelSets(table)
    except ValueError:
        raise ValueError(
            "BalancedSampler needs one label for each row, or a matrix of 0s and 1s with a column "
            "for each label. From (input, label) pairs, pass [label for _, label in pairs]. From "
            "lists of labels, pass scikit-learn's MultiLabelBinarizer().fit_transform(lists)."
        ) from None
    if not table.shape or not table.n_rows:
        raise ValueError(f"y must have a label for each row, but has shape {table.shape}.")
    if _has_fractions(table):
        raise ValueError(
            "BalancedSampler needs the class of each row, but y holds fractions. Unlike "
            "WeightedRandomSampler it takes no weights, so pass the labels that they came from. "
            "For a regression target, pass its ranges, as in numpy.digitize(y, edges)."
        )
    # A list is slow to read, so its array is kept.
    return table.array if isinstance(table, ListTable) else y


def _has_fractions(table: Table) -> bool:
    if table.schema.types:  # Only a column of plain numbers has no entry there.
        return False
    with table.scope():
        values = host_values(table)
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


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
