"""`batches` under Lightning's Trainer, with no hook."""

import itertools

import pytest

from tests.processes import run
from tests.training.helpers import rows, smote
from tests.training.lightning_model import fit, loader, saver

torch = pytest.importorskip("torch")
lightning = pytest.importorskip("lightning")

pytestmark = [pytest.mark.needs("lightning"), pytest.mark.filterwarnings("ignore:::lightning")]
STEPS = 5


def expected(epochs, steps=STEPS):
    """The rows of each batch that a plain loop gets."""
    batches = smote(64)
    return [rows([batch]) for _ in range(epochs) for batch in list(batches)[:steps]]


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
    assert run("-m", "tests.training.lightning_ranks", tmp_path).count("passed") == 2
