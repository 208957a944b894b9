"""Epochs of balanced batches: their order, each rank's share, and where to resume.

An epoch is one order of the plan's rows, which depends on nothing but the seed and the epoch's
number. Ranks take turns along it, so one position in it says where all of them are.
"""

from __future__ import annotations

import copy
import functools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from gpusmote.containers.arrays import ranks
from gpusmote.core.plan import Provenance, Selection
from gpusmote.devices import Array, Cpu, Device, rng
from gpusmote.devices.base import ceil_div
from gpusmote.training import seeds, states
from gpusmote.training.blocks import Batch
from gpusmote.training.resampled import Resampled


def whole_number(name: str, value: Any, least: int, limit: int = 2**62) -> int:
    """``value`` as an int, which must be at least ``least`` and under ``limit``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an int; got {value!r}.")
    if not least <= int(value) < limit:
        raise ValueError(f"{name} must be from {least} to {limit - 1:,}; got {value}.")
    return int(value)


def _rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The rank and world size, with their defaults."""
    group = ranks.own_rank()
    group_rank, group_size = group or (0, 1)
    if world_size is None:
        if group is None and rank is not None:
            raise ValueError("rank needs world_size, since torch.distributed is not initialised.")
        world_size = group_size
    world_size = whole_number("world_size", world_size, 1)
    if rank is None:
        if world_size not in (1, group_size):
            raise ValueError(
                f"world_size={world_size} needs rank, since torch.distributed is not initialised "
                "with that many processes."
            )
        rank = group_rank if world_size > 1 else 0
    return whole_number("rank", rank, 0, world_size), world_size


class Batches:
    """A sized iterable of ``(X_batch, y_batch)``, as returned by an over-sampler's ``batches``.

    Each pass is an epoch: every original row once, and new rows that are drawn afresh. A pass
    that finishes, or serves more than one batch, has used its epoch. A peek at one batch has not.
    """

    #: Trainers expect a loader that has a ``sampler`` to have this too, as a ``DataLoader`` does.
    batch_sampler = None
    #: Whether the ranks were left to torch.distributed, which had not started.
    _awaits_group = False
    #: Whether the latest pass has served more than one batch, and whether it is still open.
    _is_used = _is_open = False
    #: Whether ``random_state`` is an int, which gives every process the same draws.
    _fixed: bool
    #: Counts the moves to another epoch or position. A pass that began before one records nothing.
    _visit: int

    def __init__(
        self,
        sampler: Any,
        X: Any,
        y: Any,
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.shuffle, self.drop_last = bool(shuffle), bool(drop_last)
        self.rank, self.world_size = _rank_and_world_size(rank, world_size)
        self._fixed = isinstance(sampler.random_state, numbers.Integral)
        self._seed = self._shared_seed(sampler.random_state)
        self._data = Resampled(sampler, X, y, seeds.replay(self._seed, sampler.random_state))
        self._sampler = copy.copy(sampler)
        self._digest = states.digest(self._data, self._seed)
        # A caller who gives an int and places the ranks may have no torch.distributed to ask.
        is_placed_by_caller = rank is not None or world_size is not None
        if self.world_size > 1 and not (self._fixed and is_placed_by_caller):
            self._check_ranks_agree()
        self._check_length()
        self._awaits_group = world_size is None and ranks.own_rank() is None
        self._visit = 0
        self._go_to(0, 0)

    def _check_length(self) -> None:
        if not len(self):
            raise ValueError(
                f"drop_last=True leaves no batch: an epoch has {len(self._data.plan):,} rows, and "
                f"a step takes {self._rows_per_step:,}. Lower batch_size."
            )

    def _follow_group(self) -> None:
        """Take this process's share if torch.distributed has started since the plan was made."""
        if self._awaits_group and (group := ranks.own_rank()):
            self.rank, self.world_size = group

    def _join_group(self) -> None:
        """The same, and agree on the epochs with the other ranks, which must all make this call."""
        if not self._awaits_group or ranks.own_rank() is None:
            return
        self._follow_group()
        self._check_length()
        if self.world_size > 1 and ranks.in_loader_worker():
            if not self._fixed:
                raise ValueError(
                    "A DataLoader worker cannot agree on a key with the other ranks. Give all "
                    "ranks the same int as random_state."
                )
        elif self.world_size > 1:
            if not self._fixed:
                first_rank_seed = ranks.from_all_ranks(self._seed)[0]
                if first_rank_seed != self._seed:
                    self._switch_to(first_rank_seed, self._planned(first_rank_seed))
            self._check_ranks_agree()
        self._awaits_group = False

    def _planned(self, seed: str) -> Resampled:
        return Resampled(self._sampler, self._data.X, self._data.y, seeds.replay(seed, None))

    def _switch_to(self, seed: str, data: Resampled) -> None:
        self._data, self._seed, self._digest = data, seed, states.digest(data, seed)

    def _shared_seed(self, random_state: Any) -> str:
        if self._fixed or self.world_size == 1:
            return seeds.record(random_state)
        if ranks.own_rank() != (self.rank, self.world_size):
            raise ValueError(
                f"With random_state={random_state!r} the ranks could draw different epochs, and "
                "so overlap. Give all ranks the same int as random_state, or use the rank and "
                "world_size of an initialised torch.distributed, which shares rank 0's key."
            )
        return ranks.from_all_ranks(seeds.record(random_state))[0]

    def _check_ranks_agree(self) -> None:
        summaries = ranks.from_all_ranks(f"{self._digest} {self.shuffle} {len(self)}")
        if len(set(summaries)) > 1:
            raise ValueError(
                "The ranks have planned different epochs, so their shares would overlap. Give all "
                "the same X, y, parameters and random_state. If each has its own data, pass "
                "world_size=1."
            )

    @property
    def epoch(self) -> int:
        """The number of the pass under way, or else of the next one."""
        is_over = self._is_used and not self._is_open
        return self._epoch + 1 if is_over else self._epoch

    @property
    def sampler(self) -> Batches:
        """These batches. Trainers call ``set_epoch`` on a loader's ``sampler``, not on itself."""
        return self

    @property
    def _rows_per_step(self) -> int:
        """The rows that all ranks together take in one step."""
        return self.batch_size * self.world_size

    def __len__(self) -> int:
        """The batches of a whole epoch, which are as many on every rank."""
        self._follow_group()
        full, rest = divmod(len(self._data.plan), self._rows_per_step)
        has_short_step = rest > 0 and not self.drop_last
        return full + 1 if has_short_step else full

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A loaded position within that same epoch is kept."""
        epoch = whole_number("epoch", epoch, 0)
        self._go_to(epoch, self._start if epoch == self._epoch else 0)

    def _go_to(self, epoch: int, start: int) -> None:
        self._epoch, self._start, self._position = epoch, start, start
        self._is_used = self._is_open = False
        self._visit += 1

    def _rows(self, epoch: int, start: int, seed: str, device: Device) -> Array:
        """This rank's output rows, from position ``start`` of an epoch."""
        n, xp = len(self._data.plan), device.xp
        key = rng.subkey(seeds.order_key(seed), epoch)
        order = device.permutation(key, n) if self.shuffle else xp.arange(n)
        remaining = n - start
        if self.drop_last:
            stop = n - remaining % self._rows_per_step
        else:
            stop = start + ceil_div(remaining, self.world_size) * self.world_size
        if stop > n:
            # The order starts again, so that every rank gets as many rows in the last step.
            repeated = order[xp.arange(stop - n) % n]
            order = xp.concatenate([order, repeated])
        return xp.ascontiguousarray(order[start + self.rank : stop : self.world_size])

    def __iter__(self) -> Iterator[Batch]:
        self._join_group()
        return self._serve(self._begin(), self._visit)

    def _begin(self) -> Iterator[Batch]:
        """The batches of the next pass."""
        if self._is_used:
            self._go_to(self._epoch + 1, 0)
        rows = functools.partial(self._rows, self._epoch, self._start, self._seed)
        return self._data.batches(self._epoch, rows, self.batch_size)

    def _serve(self, batches: Iterator[Batch], visit: int) -> Iterator[Batch]:
        """Yield the batches of a pass, and record how far it has come."""
        # This runs when the first batch is asked for. A resumed Lightning run makes its iterator
        # first and sets the epoch afterwards.
        if visit != self._visit:
            batches, visit = self._begin(), self._visit
        n, start, step = len(self._data.plan), self._start, self._rows_per_step
        try:
            for served, batch in enumerate(batches, 1):
                if visit == self._visit:
                    self._position = min(n, start + served * step)
                    # One batch is a peek, even if there is no other.
                    if served > 1:
                        self._is_used = True
                    self._is_open = True
                yield batch
        finally:
            if visit == self._visit:
                self._is_open = False
        if visit == self._visit:
            self._go_to(self._epoch + 1, 0)

    def provenance(self) -> Provenance:
        """The parents of this rank's rows in the pass of :attr:`epoch`, in the order served."""
        self._join_group()
        epoch = self.epoch
        start = self._start if epoch == self._epoch else 0
        rows = self._rows(epoch, start, self._seed, Cpu())
        return Selection(rows, self._data.plan.epoch(epoch)).provenance()

    def state_dict(self) -> dict[str, Any]:
        """Where training is, after the last batch served, as a few ints and strings."""
        return {
            "format": states.FORMAT,
            "rules": states.RULES,
            "epoch": self._epoch,
            "position": self._position,
            "shuffle": self.shuffle,
            "random_state": self._seed,
            "plan": self._digest,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass serve the rows that were left when ``state`` was taken.

        Any rank's state serves all, also with another batch size or world size. Unless
        ``random_state`` is an int, the state's own replaces it, and neighbours are found again.
        """
        states.check_format(state)
        epoch = whole_number("The state's epoch", state["epoch"], 0)
        seed, data = state["random_state"], self._data
        if state["shuffle"] != self.shuffle:
            raise ValueError(f"The state was saved with shuffle={state['shuffle']}. Pass the same.")
        if seed != self._seed:
            if self._fixed:
                raise ValueError(
                    f"The state was saved with another random_state: {seed!s:.40}, not "
                    f"{self._seed}. Pass the same, or None to take the state's."
                )
            data = self._planned(seed)
        states.check_rows(state, self._sampler, data)
        position = whole_number("The state's position", state["position"], 0, len(data.plan) + 1)
        self._switch_to(seed, data)
        self._go_to(epoch, position)
