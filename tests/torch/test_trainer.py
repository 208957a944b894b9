"""`ResampledDataset` and `BalancedSampler` under the Hugging Face Trainer, with no collator."""

import pytest

from gpusmote import RandomOverSampler
from tests.processes import two_processes
from tests.torch.trainer import (
    arguments,
    assert_are_the_first_epochs,
    sampled_epochs,
    train,
    train_with_sampler,
)
from tests.training.helpers import X, y

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from gpusmote.torch import ResampledDataset  # noqa: E402

pytestmark = pytest.mark.needs("transformers")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("callback", [False, True])
@pytest.mark.parametrize("workers", [0, 1])
def test_each_epoch_has_fresh_rows(callback, workers, tmp_path):
    options = {"dataloader_num_workers": workers, "dataloader_persistent_workers": bool(workers)}
    assert_are_the_first_epochs(train(tmp_path, callback, **options))


def test_a_resumed_run_gets_the_rows_that_were_left(tmp_path):
    whole = train(tmp_path)
    assert train(tmp_path, checkpoint=str(tmp_path / "checkpoint-10")) == whole[303 + 2 * 38 :]


def test_a_balanced_sampler_gives_its_epochs_and_resumes(tmp_path):
    whole = train_with_sampler(tmp_path)
    assert whole == [row for epoch in sampled_epochs() for row in epoch]
    assert train_with_sampler(tmp_path, str(tmp_path / "checkpoint-10")) == whole[303 + 2 * 38 :]


def test_two_ranks_share_each_epoch_and_resume(tmp_path):
    assert two_processes("-m", "tests.torch.trainer_ranks", tmp_path).count("passed") == 2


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
