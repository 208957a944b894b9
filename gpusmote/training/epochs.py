"""Epochs of balanced rows: their order, each rank's share, and where to resume.

An epoch is one order of the plan's rows, which depends on nothing but the random seed and the
epoch's number. Ranks take turns along it, so one position in it says where all of them are.
"""

from __future__ import annotations

import copy
import functools
import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from gpusmote.containers.arrays import ranks
from gpusmote.devices import Array, Device, rng
from gpusmote.devices.base import ceil_div
from gpusmote.training import seeds, states
from gpusmote.training.blocks import RowNumbers
from gpusmote.training.resampled import Given, Resampled

Part = TypeVar("Part")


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


class Epochs(ABC, Generic[Part]):
    """Passes over the rows of a plan. A subclass says what a part of a pass is."""

    #: Whether a last step that would be short is left out.
    drop_last = False
    #: Whether the ranks were left to torch.distributed, which had not started.
    _awaits_group = False
    #: Whether the latest pass has used up its epoch, and whether it is still open.
    _is_used = _is_open = False
    #: Whether ``random_state`` is an int, which gives every process the same draws.
    _fixed: bool
    #: Counts the moves to another epoch or position. A pass that began before one records nothing.
    _visit: int
    #: The ``sampling_strategy`` that a loaded state put in the place of the sampler's own.
    _amount: str | None = None

    def __init__(
        self, sampler: Any, given: Given, shuffle: bool, rank: int | None, world_size: int | None
    ) -> None:
        self.shuffle = bool(shuffle)
        self.rank, self.world_size = _rank_and_world_size(rank, world_size)
        self._fixed = isinstance(sampler.random_state, numbers.Integral)
        self._seed = self._shared_seed(sampler.random_state)
        self._data = Resampled(sampler, given, seeds.replay(self._seed, sampler.random_state))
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
        if not self._n_steps():
            raise ValueError(
                f"drop_last=True leaves no batch: an epoch has {len(self._data):,} rows, and "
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
            # Rank 0's key replaces any that this rank drew before the group had started.
            seed = self._seed if self._fixed else ranks.from_all_ranks(self._seed)[0]
            if seed != self._seed:
                self._switch_to(seed, self._planned(seed, self._amount))
            self._check_ranks_agree()
        self._awaits_group = False

    def _planned(self, seed: str, amount: str | None) -> Resampled:
        sampler = copy.copy(self._sampler)
        if amount:
            sampler.sampling_strategy = amount
        return Resampled(sampler, self._data.given, seeds.replay(seed, None))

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
        summaries = ranks.from_all_ranks(f"{self._digest} {self.shuffle} {self._n_steps()}")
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
    def _share(self) -> tuple[int, int]:
        """This process's turn along an epoch, and how many processes take turns."""
        return self.rank, self.world_size

    @property
    def _rows_per_step(self) -> int:
        """The rows that all ranks together take in one step."""
        return self._share[1]

    def _n_steps(self) -> int:
        n, step = len(self._data), self._rows_per_step
        return n // step if self.drop_last else ceil_div(n, step)

    def __len__(self) -> int:
        """The steps of a whole epoch, which are as many on every rank."""
        self._follow_group()
        return self._n_steps()

    def set_epoch(self, epoch: int, start: int | None = None) -> None:
        """Choose the epoch of the next pass.

        Parameters
        ----------
        epoch : int
            Its number, from 0.
        start : int or None, default=None
            How many of its rows to skip, counted over all ranks. None keeps a position that was
            loaded or set within that same epoch.
        """
        epoch = whole_number("epoch", epoch, 0)
        if start is None:
            start = self._start if epoch == self._epoch else 0
        self._go_to(epoch, min(whole_number("start", start, 0), len(self._data)))

    def _go_to(self, epoch: int, start: int) -> None:
        self._epoch, self._start, self._position = epoch, start, start
        self._is_used = self._is_open = False
        self._visit += 1

    def _rows(self, epoch: int, start: int, seed: str, device: Device) -> Array:
        """This rank's rows of an epoch, from position ``start``."""
        n, xp, (rank, world_size) = len(self._data), device.xp, self._share
        key = rng.subkey(seeds.order_key(seed), epoch)
        order = device.permutation(key, n) if self.shuffle else xp.arange(n)
        remaining = n - start
        if self.drop_last:
            stop = n - remaining % self._rows_per_step
        else:
            stop = start + ceil_div(remaining, world_size) * world_size
        own, last = order[start + rank : stop : world_size], stop - world_size + rank
        if last >= n:
            # The order starts again, so that every rank gets as many rows in the last step.
            return xp.concatenate([own, order[last % n : last % n + 1]])
        return xp.ascontiguousarray(own)

    @abstractmethod
    def _parts(self, epoch: int, rows: RowNumbers) -> Iterator[Part]:
        """These rows of an epoch, in the parts that are served."""

    @abstractmethod
    def _record(self, part: Part, number: int) -> None:
        """Move the position past a part that is being served, and say if the epoch is used."""

    def _served(self) -> int:
        """The position after the last row that was served. It may be past the epoch's end."""
        return self._position

    def _pass(self) -> Iterator[Part]:
        """The parts of the next pass."""
        self._join_group()
        return self._serve(self._begin(), self._visit)

    def _begin(self) -> Iterator[Part]:
        if self._is_used:
            self._go_to(self._epoch + 1, 0)
        rows = functools.partial(self._rows, self._epoch, self._start, self._seed)
        return self._parts(self._epoch, rows)

    def _serve(self, parts: Iterator[Part], visit: int) -> Iterator[Part]:
        """Yield the parts of a pass, and record how far it has come."""
        # This runs when the first part is asked for. A resumed Lightning run makes its iterator
        # first and sets the epoch afterwards.
        if visit != self._visit:
            parts, visit = self._begin(), self._visit
        try:
            for number, part in enumerate(parts):
                if visit == self._visit:
                    self._record(part, number)
                    self._is_open = True
                yield part
        finally:
            if visit == self._visit:
                self._is_open = False
        if visit == self._visit:
            self._go_to(self._epoch + 1, 0)

    def state_dict(self) -> dict[str, Any]:
        """Where training is, after the last rows served, in a form that JSON can hold.

        A state taken just after an epoch's last batch has no rows left, so its next pass is empty.
        A state taken after the pass has ended starts the next epoch.
        """
        return {
            "format": states.FORMAT,
            "rules": states.RULES,
            "epoch": self._epoch,
            "position": min(self._served(), len(self._data)),
            "shuffle": self.shuffle,
            "random_state": self._seed,
            "plan": self._digest,
        } | ({"amount": self._amount} if self._amount else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass serve the rows that were left when ``state`` was taken.

        Parameters
        ----------
        state : dict
            What :meth:`state_dict` gave on any rank. The device, the batch size and the world size
            may have changed since.

        Raises
        ------
        ValueError
            If an int ``random_state``, ``shuffle``, the shape of X, the labels or the planned
            parents differ from the state's. So keep the same ``groups``, and seed any estimator
            that you pass to a sampler. The values in X and the weights are not compared.

        Notes
        -----
        Unless ``random_state`` is an int, the state's own draws replace it, and neighbours are
        found again.

        An earlier release may have planned other rows from the same data. So if its state does not
        match, that is only a warning, and training resumes at the saved position with today's rows.
        """
        states.check_format(state)
        epoch = whole_number("The state's epoch", state["epoch"], 0)
        whole_number("The state's position", state["position"], 0)
        seed, data = state["random_state"], self._data
        if state["shuffle"] != self.shuffle:
            raise ValueError(f"The state was saved with shuffle={state['shuffle']}. Pass the same.")
        if seed != self._seed and self._fixed:
            raise ValueError(
                f"The state was saved with another random_state: {seed!s:.40}, not "
                f"{self._seed}. Pass the same, or None to take the state's."
            )
        amount = states.saved_amount(state, self._sampler)
        if (seed, amount) != (self._seed, self._amount):
            data = self._planned(seed, amount)
        position = states.resume_position(state, data)
        whole_number("The state's position", position, 0, len(data) + 1)
        self._switch_to(seed, data)
        self._amount = amount
        self._go_to(epoch, position)
