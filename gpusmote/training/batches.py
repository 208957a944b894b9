"""Epochs of balanced rows, served as batches in the user's containers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpusmote.core.plan import Provenance
from gpusmote.devices import Cpu
from gpusmote.training.blocks import Batch, RowNumbers
from gpusmote.training.epochs import Epochs, whole_number
from gpusmote.training.resampled import Given


class Batches(Epochs[Batch]):
    """A sized iterable of ``(X_batch, y_batch)``, as returned by a sampler's ``batches``.

    Each pass is an epoch, whose rows are drawn afresh. One look at the first batch, as with
    ``next(iter(batches))``, does not use up its epoch. Any other pass does, and so does a second
    look straight after the first.

    Attributes
    ----------
    epoch : int
        The epoch of the current or the next pass.
    """

    #: Trainers expect a loader that has a ``sampler`` to have this too, as a ``DataLoader`` does.
    batch_sampler = None
    #: The visit in which a look at one batch would follow such a look.
    _looked_in: int | None = None

    def __init__(
        self,
        sampler: Any,
        given: Given,
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        self.batch_size, self.drop_last = whole_number("batch_size", batch_size, 1), bool(drop_last)
        super().__init__(sampler, given, shuffle, rank, world_size)

    @property
    def sampler(self) -> Batches:
        """These batches. Trainers call ``set_epoch`` on a loader's ``sampler``, not on itself."""
        return self

    @property
    def _rows_per_step(self) -> int:
        return self.batch_size * self.world_size

    def __iter__(self) -> Iterator[Batch]:
        return self._pass()

    def _begin(self) -> Iterator[Batch]:
        follows_look = self._looked_in == self._visit
        batches = super()._begin()
        if follows_look:
            self._looked_in = self._visit
        return batches

    def _parts(self, epoch: int, rows: RowNumbers) -> Iterator[Batch]:
        return self._data.batches(epoch, rows, self.batch_size)

    def _record(self, part: Batch, number: int) -> None:
        self._position = self._start + (number + 1) * self._rows_per_step
        # One batch is a look, even if there is no other.
        if number > 0 or self._looked_in == self._visit:
            self._is_used = True
        self._looked_in = None if number > 0 else self._visit

    def provenance(self) -> Provenance:
        """The parents of this rank's rows in the pass of :attr:`epoch`, in the order served."""
        self._join_group()
        epoch = self.epoch
        start = self._start if epoch == self._epoch else 0
        seed, neighbor, step, slot = self._data.parents(
            epoch, self._rows(epoch, start, self._seed, Cpu())
        )
        return Provenance(seed, neighbor, step, slot >= 0)
