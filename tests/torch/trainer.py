"""A run of the Hugging Face Trainer, for one process or two."""

import pytest

from gpusmote import SMOTE
from gpusmote.torch import ResampledDataset
from tests.training.helpers import X, rows, smote, y

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.seen = torch.nn.Linear(4, 3), []

    def forward(self, features, labels):
        self.seen += rows([(features.numpy(), labels.numpy())])
        return {"loss": torch.nn.functional.cross_entropy(self.linear(features), labels)}


def arguments(folder, **options):
    quiet = {"disable_tqdm": True, "report_to": "none", "use_cpu": True}
    return transformers.TrainingArguments(
        str(folder), per_device_train_batch_size=38, save_steps=10, **quiet, **options
    )


def train(folder, callback=True, checkpoint=None, **options):
    """The rows that this process sees in three epochs."""
    dataset = ResampledDataset(SMOTE(random_state=0), X, y, keys=("features", "labels"))
    trainer = transformers.Trainer(
        model := Recorder(),
        arguments(folder, num_train_epochs=3, **options),
        train_dataset=dataset,
        callbacks=[dataset.trainer_callback()] if callback else [],
    )
    trainer.train(checkpoint)
    return model.seen


def assert_are_the_first_epochs(seen, length=303):
    batches = smote(world_size=1)
    assert len(seen) == 3 * length
    for start in range(0, len(seen), length):
        assert set(seen[start : start + length]) == set(rows(batches))
