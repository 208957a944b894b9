"""Run by test_sampler_trainers.py. The data set's items are their own row numbers."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import distributed
from torch.utils.data import DataLoader

from gpusmote.torch import BalancedSampler
from tests.processes import pass_and_exit
from tests.training.helpers import y


def loader(random_state=None, kind=DataLoader):
    sampler = BalancedSampler(y, random_state=random_state)
    return kind(range(len(y)), 19, sampler=sampler)


def whole_epoch(sampler, epoch):
    """An epoch with the sampler's draws, and the first row again to make 16 batches."""
    alone = BalancedSampler(y, world_size=1)
    alone.load_state_dict(sampler.state_dict())
    alone.set_epoch(epoch, start=0)
    rows = list(alone)
    assert np.bincount(y[rows]).tolist() == [101] * 3
    return rows + rows[:1]


def assert_ranks_have(epoch, own):
    shares = [None, None]
    distributed.all_gather_object(shares, own)
    assert len(own) == 152 and sorted(shares[0] + shares[1]) == sorted(epoch)


def under_torchrun():
    from accelerate import Accelerator, DataLoaderConfiguration

    early, early_too = loader(), loader()
    distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    for plain in (early, loader(), loader(0)):
        for epoch in range(2):
            own = []
            for rows in plain:
                model(rows[:, None].float()).sum().backward()
                own += rows.tolist()
            assert len(plain) == 8
            assert_ranks_have(whole_epoch(plain.sampler, epoch), own)

    for given, settings in [
        (early_too, {"dispatch_batches": True}),
        (loader(), {}),
        (loader(), {"use_seedable_sampler": True}),
    ]:
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**settings))
        assert accelerator.num_processes == 2
        prepared = accelerator.prepare(given)
        for epoch in range(2):
            own = torch.cat(list(prepared)).tolist()
            assert len(prepared) == 8
            assert_ranks_have(whole_epoch(given.sampler, epoch), own)
    prepared.set_epoch(1)
    assert torch.cat(list(accelerator.skip_first_batches(prepared, 3))).tolist() == own[57:]


def under_lightning(folder):
    import lightning
    from torchdata.stateful_dataloader import StatefulDataLoader

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.linear, self.seen = torch.nn.Linear(1, 1), {}

        def training_step(self, rows):
            self.seen.setdefault(self.current_epoch, []).extend(rows.tolist())
            return self.linear(rows[:, None].float()).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def fit(given, checkpoint=None):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            folder, "{step}", every_n_train_steps=11, save_top_k=-1
        )
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu", strategy="ddp", devices=2, max_epochs=3, callbacks=saver, **quiet
        )
        trainer.fit(model := Recorder(), given, ckpt_path=checkpoint)
        return model.seen

    # A loader that has a state brings the draws and the epoch of an unseeded run along.
    first, resumed = loader(kind=StatefulDataLoader), loader(kind=StatefulDataLoader)
    seen = fit(first)
    for epoch in range(3):
        assert_ranks_have(whole_epoch(first.sampler, epoch), seen[epoch])
    assert fit(resumed, folder / "step=11.ckpt") == {1: seen[1][3 * 19 :], 2: seen[2]}
    plain = loader()
    for epoch, own in fit(plain).items():
        assert_ranks_have(whole_epoch(plain.sampler, epoch), own)


if sys.argv[1] == "torchrun":
    under_torchrun()
else:
    under_lightning(Path(sys.argv[2]))
pass_and_exit()
