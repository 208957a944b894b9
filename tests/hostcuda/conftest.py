import gc

import pytest

from tests import hostcuda


@pytest.fixture(autouse=True)
def card(cupy):
    """The pretend card, with a fresh report. Its settings are put back after the test."""
    if not hostcuda.is_installed():
        pytest.skip("needs `python -m tests.hostcuda -m pytest`")
    from . import card

    settings = card.settings
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    card.reset_report()
    yield card
    settings.foreign_bytes = settings.failing_malloc = settings.dry_faiss = 0
