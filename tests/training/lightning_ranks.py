"""Run by test_lightning.py: Lightning starts a second process, after each has built its batches."""

import sys
from pathlib import Path

import torch

from tests.processes import pass_and_exit
from tests.training.helpers import rows, smote
from tests.training.lightning_model import fit, loader, saver

folder = Path(sys.argv[1])
first, second = loader(None), loader(None)
options = {"strategy": "ddp", "devices": 2, "max_epochs": 3}

whole = fit(first, saver=saver(folder, every_n_train_steps=4), **options)
rank = torch.distributed.get_rank()
alone = smote(random_state=None, world_size=1)
alone.load_state_dict(first.state_dict())
alone.set_epoch(0)
epochs = [rows(alone) for _ in range(3)]
share = [row for epoch in epochs for row in (epoch + epoch[:1])[rank::2]]
assert [row for batch in whole for row in batch] == share

assert fit(second, ckpt_path=folder / "step=4.ckpt", **options) == whole[4:]
pass_and_exit()
