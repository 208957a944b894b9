"""Tells a sampler or a data set which epoch the Hugging Face Trainer has reached."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any


def epoch_callback(set_epoch: Callable[[int], None]) -> Any:
    """A ``TrainerCallback`` that calls ``set_epoch`` before each epoch, also in a resumed run."""
    from transformers import TrainerCallback

    class SetEpoch(TrainerCallback):
        def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            self.epochs = itertools.count(int(state.epoch or 0))

        def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            set_epoch(next(self.epochs))

    return SetEpoch()
