"""Run by test_training.py under torchrun: what two real ranks get from `batches`."""

import io

import numpy as np
import pytest
import torch
from torch import distributed

from tests.test_batches import rows, smote

distributed.init_process_group("gloo")
rank = distributed.get_rank()
np.random.seed(rank)

for source in (0, None, np.random.default_rng(rank), np.random.RandomState(rank)):
    batches, file, shares = smote(random_state=source), io.BytesIO(), [None, None]
    torch.save(batches.state_dict(), file)
    alone = smote(random_state=None, world_size=1)
    alone.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    distributed.all_gather_object(shares, rows(batches))
    epoch = rows(alone)
    assert shares == [epoch[::2], epoch[1::2] + epoch[:1]]

with pytest.raises(ValueError, match="planned different epochs"):
    smote(random_state=rank)
with pytest.raises(ValueError, match="same int as random_state"):
    smote(random_state=None, rank=rank, world_size=4)

distributed.destroy_process_group()
print(f"rank {rank} passed")
