"""Run by test_trainer.py under torchrun: together, two ranks see fresh rows in each epoch."""

import sys

from torch import distributed

from tests.processes import pass_and_exit
from tests.torch.trainer import assert_are_the_first_epochs, train

shares = [None, None]
own = train(sys.argv[1], ddp_backend="gloo")
distributed.all_gather_object(shares, own)
# The Trainer serves one row twice, to give both ranks as many.
assert_are_the_first_epochs([row for pair in zip(*shares, strict=True) for row in pair], 304)
pass_and_exit()
