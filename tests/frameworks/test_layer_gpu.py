"""`SMOTELayer` under real torch on a real GPU. Without one, these are skipped."""

import pytest

from tests.frameworks.test_layer import (  # noqa: F401
    batch,
    test_a_row_is_one_step_between_the_parents_that_get_its_gradient,
    test_an_overflow_stays_in_its_class,
    test_any_batch_gets_its_rows,
    test_autocast_changes_nothing,
    test_draws_come_from_torchs_generator,
    test_it_compiles_whole,
    test_neighbours_are_the_librarys,
    test_seeds_are_drawn_in_inverse_proportion_to_their_class,
    test_shapes_and_dtypes_are_kept_and_input_is_not_written_to,
)

torch = pytest.importorskip("torch")
from gpusmote.torch import SMOTELayer  # noqa: E402

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU"),
    pytest.mark.usefixtures("cupy"),
]


@pytest.fixture
def device():
    torch.manual_seed(0)
    return "cuda"


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("n_new", [1, 256])
@pytest.mark.parametrize("class_counts", [None, [9, 5, 2, 1]])
def test_the_host_never_waits_for_a_gpu(class_counts, n_new, device):
    h, y = batch((200, 50, 5, 1), 512, device)
    layer = SMOTELayer(n_new, class_counts=class_counts).to(device)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast(device):
            layer(h.requires_grad_(), y)[0].sum().backward()
        with pytest.raises(RuntimeError, match="synchronizing"):
            h.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
