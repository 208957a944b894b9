"""The examples, and two real ranks over gloo on the loopback interface."""

import re
from pathlib import Path

import pytest

from tests.processes import run, two_processes

pytestmark = pytest.mark.needs("torch")

torch = pytest.importorskip("torch")


def torchrun(*arguments):
    return two_processes("-m", "tests.rank", *arguments)


def test_ranks_share_one_epoch():
    assert torchrun("tests/training/two_ranks.py").count("passed") == 2


def test_the_example_trains_on_the_cpu_if_torch_has_a_gpu_but_cupy_is_missing():
    script = """
import sys, torch
from examples import train

sys.modules["cupy"] = None
torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 1
train.load = lambda path, device: print(device) or sys.exit()
train.main()
"""
    assert run("-c", script).strip() == "cpu"


@pytest.mark.parametrize(("start", "name"), [(run, "train"), (torchrun, "train_distributed")])
def test_examples_find_more_of_the_rare_class(start, name):
    output = start(f"examples/{name}.py", "--epochs=10")
    plain, balanced = map(float, re.findall(r"balanced accuracy (\S+)", output))
    assert balanced > max(plain, 0.8)


def test_the_long_tail_example_runs_and_every_remedy_finds_more_of_the_rare_topics():
    pytest.importorskip("transformers")
    if not Path("/usr/share/games/fortunes/computers").exists():
        pytest.skip("needs Debian's fortunes")
    options = "--every=4", "--seeds=2", "--steps=200"
    # Run from this package, it finds the `kernels` of transformers wherever the checkout is.
    output = run("-m", "tests.rank", "examples/long_tail.py", *options)
    plain, *remedies = map(float, re.findall(r"(\S+) \+- \S+$", output, re.M))
    assert len(remedies) == 4
    assert min(remedies) > plain + 10


def test_the_long_tail_example_runs_on_images_too():
    if not Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    output = run("examples/long_tail.py", "--data=fashion", "--every=4", "--seeds=1", "--steps=100")
    plain, *remedies = map(float, re.findall(r"(\S+) \+- \S+$", output, re.M))
    assert len(remedies) == 4
    assert min(remedies) > plain + 10
