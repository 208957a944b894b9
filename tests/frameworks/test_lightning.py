"""`batches` under Lightning's Trainer, with no hook."""

import itertools

import pytest

from gpusmote import SMOTE
from tests.frameworks.test_training import run
from tests.training.test_batches import X, rows, smote, y

torch = pytest.importorskip("torch")
lightning = pytest.importorskip("lightning")
from lightning.pytorch.callbacks import ModelCheckpoint  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
STEPS = 5


def loader(random_state=0):
    return SMOTE(random_state=random_state).batches(torch.tensor(X), torch.tensor(y), 64)


def expected(epochs, steps=STEPS):
    """The rows of each batch that a plain loop gets."""
    batches = smote(64)
    return [rows([batch]) for _ in range(epochs) for batch in list(batches)[:steps]]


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


@pytest.mark.parametrize("reload", [0, 1, 2])
@pytest.mark.parametrize("steps", [1, 3, STEPS])
def test_every_epoch_is_the_next_one(steps, reload):
    seen = fit(max_epochs=4, limit_train_batches=steps, reload_dataloaders_every_n_epochs=reload)
    assert seen == expected(4, steps)


def test_batches_can_validate_too():
    assert fit(loader(), loader(), max_epochs=2) == expected(2)


@pytest.mark.parametrize("when", [{}, {"every_n_train_steps": 1}], ids=["epochs", "steps"])
@pytest.mark.parametrize("reload", [0, 1])
@pytest.mark.parametrize("steps", [1, 3, STEPS])
def test_a_resumed_run_gets_the_batches_that_were_left(steps, reload, when, tmp_path):
    options = {"limit_train_batches": steps, "reload_dataloaders_every_n_epochs": reload}
    fit(max_epochs=2, saver=saver(tmp_path, **when), **options)
    for done in [steps + 1, 2 * steps] if when else [steps, 2 * steps]:
        seen = fit(ckpt_path=tmp_path / f"step={done}.ckpt", max_epochs=4, **options)
        assert seen == expected(4, steps)[done:]


def test_a_run_with_no_seed_resumes_within_an_epoch(tmp_path):
    whole = fit(loader(None), max_steps=12, saver=saver(tmp_path, every_n_train_steps=7))
    assert fit(loader(None), ckpt_path=tmp_path / "step=7.ckpt", max_steps=12) == whole[7:]


def test_no_batch_is_repeated_when_max_steps_resumes_at_the_end_of_an_epoch(tmp_path):
    before = fit(max_steps=10, saver=saver(tmp_path))
    after = fit(ckpt_path=tmp_path / "step=10.ckpt", max_steps=20)
    assert len(after) == 10
    assert all(a != b for a, b in itertools.combinations(before + after, 2))


def test_two_ranks_share_each_epoch(tmp_path):
    assert run("-m", "tests.frameworks.lightning_ranks", tmp_path).count("passed") == 2
