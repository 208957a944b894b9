"""`ResampledDataset` under the Hugging Face Trainer, with no collator."""

import pytest

from gpusmote import SMOTE, RandomOverSampler
from tests.frameworks.test_training import two_processes
from tests.training.test_batches import X, rows, smote, y

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from gpusmote.torch import ResampledDataset  # noqa: E402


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


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("callback", [False, True])
@pytest.mark.parametrize("workers", [0, 1])
def test_each_epoch_has_fresh_rows(callback, workers, tmp_path):
    options = {"dataloader_num_workers": workers, "dataloader_persistent_workers": bool(workers)}
    assert_are_the_first_epochs(train(tmp_path, callback, **options))


def test_a_resumed_run_gets_the_rows_that_were_left(tmp_path):
    whole = train(tmp_path)
    assert train(tmp_path, checkpoint=str(tmp_path / "checkpoint-10")) == whole[303 + 2 * 38 :]


def test_two_ranks_share_each_epoch(tmp_path):
    assert two_processes("-m", "tests.frameworks.trainer_ranks", tmp_path).count("passed") == 2


def test_a_tokenised_dataset_trains_a_transformer(tmp_path):
    datasets = pytest.importorskip("datasets")
    ids = (abs(X) % 20).astype(int)
    data = datasets.Dataset.from_dict(
        {"text": y.astype(str), "input_ids": ids, "attention_mask": ids > -1, "label": y}
    ).shuffle(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=20, num_hidden_layers=1, num_labels=3, **sizes)
    model, labels = transformers.BertForSequenceClassification(config), []
    model.register_forward_pre_hook(
        lambda module, args, inputs: labels.append(inputs["labels"]), with_kwargs=True
    )
    dataset = ResampledDataset(RandomOverSampler(), data, data["label"], keys=(None, "labels"))
    options = arguments(tmp_path, num_train_epochs=1)
    transformers.Trainer(model, options, train_dataset=dataset).train()
    assert torch.cat(labels).bincount().tolist() == [101] * 3
