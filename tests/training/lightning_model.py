"""A run of Lightning's Trainer, for one process or two."""

import pytest
from lightning.pytorch.callbacks import ModelCheckpoint

from gpusmote import SMOTE
from tests.training.helpers import X, rows, y

torch = pytest.importorskip("torch")
lightning = pytest.importorskip("lightning")


def loader(random_state=0):
    return SMOTE(random_state=random_state).batches(torch.tensor(X), torch.tensor(y), 64)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear, self.seen = torch.nn.Linear(4, 3), []

    def training_step(self, batch):
        self.seen.append(rows([[side.numpy() for side in batch]]))
        return torch.nn.functional.cross_entropy(self.linear(batch[0]), batch[1])

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

    def train_dataloader(self):
        return loader()


def fit(batches=None, validation=None, ckpt_path=None, saver=None, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=saver is not None,
        callbacks=saver,
        **options,
    )
    trainer.fit(model := Recorder(), batches, validation, ckpt_path=ckpt_path)
    return model.seen


def saver(folder, **when):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)
