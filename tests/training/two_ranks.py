"""Run by test_examples.py under torchrun: what two real ranks get from `batches`."""

import io
import os

import numpy as np
import pytest
import torch
from torch import distributed

from tests.training.helpers import rows, smote

early = [smote(random_state=source) for source in (0, None, np.random.RandomState())]
unlike = smote(random_state=int(os.environ["RANK"]))
own_data = smote(world_size=1)
distributed.init_process_group("gloo")
rank = distributed.get_rank()
np.random.seed(rank)

sources = 0, None, np.random.default_rng(rank), np.random.RandomState(rank)
for batches in early + [smote(random_state=source) for source in sources]:
    file, shares = io.BytesIO(), [None, None]
    assert len(batches) == 5
    next(iter(batches))
    batches.set_epoch(0)
    torch.save(batches.state_dict(), file)
    alone = smote(random_state=None, world_size=1)
    alone.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    distributed.all_gather_object(shares, rows(batches))
    epoch = rows(alone)
    assert shares == [epoch[::2], epoch[1::2] + epoch[:1]]

with pytest.raises(ValueError, match="planned different epochs"):
    smote(random_state=rank)
with pytest.raises(ValueError, match="planned different epochs"):
    iter(unlike)
assert len(rows(own_data)) == 303
with pytest.raises(ValueError, match="same int as random_state"):
    smote(random_state=None, rank=rank, world_size=4)

distributed.destroy_process_group()
print(f"rank {rank} passed")
