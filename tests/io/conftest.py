"""Files are read and written through the command."""

from tests.cli.conftest import command, refused, resample, small_batches, table  # noqa: F401
