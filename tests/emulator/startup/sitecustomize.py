"""Python imports this at start-up in the environment that `emulator.environment` makes."""

from tests import emulator

emulator.install()
