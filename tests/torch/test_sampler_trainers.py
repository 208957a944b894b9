"""`BalancedSampler` under DDP, Accelerate and Lightning, with two ranks over gloo on loopback."""

import pytest

from tests.processes import run, two_processes

pytestmark = pytest.mark.needs("torch")

torch = pytest.importorskip("torch")
RANKS = "tests.torch.sampler_ranks"


def test_ddp_and_then_accelerate_share_each_epoch_once():
    pytest.importorskip("accelerate")
    assert two_processes("-m", RANKS, "torchrun").count("passed") == 2


def test_lightning_shares_each_epoch_once_and_resumes(tmp_path):
    pytest.importorskip("lightning")
    pytest.importorskip("torchdata")
    assert run("-m", RANKS, "lightning", tmp_path).count("passed") == 2
