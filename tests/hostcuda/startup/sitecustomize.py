"""Python imports this at start-up under `python -m tests.hostcuda`."""

from tests import hostcuda

hostcuda.install()
