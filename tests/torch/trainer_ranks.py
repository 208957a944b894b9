"""Run by test_trainer.py under torchrun: together, two ranks see fresh rows in each epoch."""

import sys

from torch import distributed

from tests.processes import pass_and_exit
from tests.torch.trainer import (
    assert_are_the_first_epochs,
    sampled_epochs,
    train,
    train_with_sampler,
)

shares = [None, None]
own = train(sys.argv[1], ddp_backend="gloo")
distributed.all_gather_object(shares, own)
# The Trainer serves one row twice, to give both ranks as many.
assert_are_the_first_epochs([row for pair in zip(*shares, strict=True) for row in pair], 304)

# With a BalancedSampler, a run that resumes after two steps of epoch 2 gets the rest of it.
folder = f"{sys.argv[1]}/sampled"
own = train_with_sampler(folder, ddp_backend="gloo")
distributed.all_gather_object(shares, own)
for number, epoch in enumerate(sampled_epochs()):
    part = slice(152 * number, 152 * (number + 1))
    assert sorted(shares[0][part] + shares[1][part]) == sorted(epoch + epoch[:1])
assert train_with_sampler(folder, f"{folder}/checkpoint-10", ddp_backend="gloo") == own[10 * 38 :]
pass_and_exit()
