"""A run of the Hugging Face Trainer, for one process or two."""

import pytest

from gpusmote import SMOTE
from gpusmote.torch import BalancedSampler, ResampledDataset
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


def train_with_sampler(folder, checkpoint=None, **options):
    """The same, by the recipe in the docstring of ``BalancedSampler``."""
    data = [
        {"features": torch.tensor(row), "labels": label} for row, label in zip(X, y, strict=True)
    ]
    sampler = BalancedSampler(y, random_state=0)

    class BalancedTrainer(transformers.Trainer):
        def _get_train_sampler(self, train_dataset=None):
            return sampler

    trainer = BalancedTrainer(
        model := Recorder(),
        arguments(folder, num_train_epochs=3, **options),
        train_dataset=data,
        callbacks=[sampler.trainer_callback()],
    )
    trainer.train(checkpoint)
    return model.seen


def sampled_epochs():
    """The rows that such a sampler gives in its first three epochs."""
    sampler = BalancedSampler(y, random_state=0, world_size=1)
    return [rows([(X[order], y[order])]) for order in (list(sampler) for _ in range(3))]


def assert_are_the_first_epochs(seen, length=303):
    batches = smote(world_size=1)
    assert len(seen) == 3 * length
    for start in range(0, len(seen), length):
        assert set(seen[start : start + length]) == set(rows(batches))
