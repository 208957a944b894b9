"""The mocks give FAISS's own answers, and notice what they claim to notice."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture
def resources(faiss):
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(16 << 20)
    resources.setPinnedMemory(0)
    return resources


@pytest.mark.parametrize("is_inverted", [False, True])
def test_gpu_indexes_give_the_cpu_indexes_answers(faiss, resources, is_inverted):
    # These distances are exact in float32, whatever the order of the sums.
    rows = np.random.default_rng(0).integers(-300, 300, (800, 12)).astype(np.float32)
    cpu = faiss.IndexFlatL2(12)
    if is_inverted:
        cpu = faiss.IndexIVFFlat(cpu, 12, 20)
        cpu.train(rows)
        cpu.nprobe = 4
    gpu = faiss.index_cpu_to_gpu(resources, 0, cpu)
    cpu.add(rows)
    gpu.add(rows)
    expected, (distances, ids) = cpu.search(rows[:60], 5)[0], gpu.search(rows[:60], 5)
    assert_array_equal(distances, expected)
    assert_array_equal(np.square(rows[:60, None] - rows[ids]).sum(axis=2), expected)


def test_work_on_another_stream_is_noticed(card, cupy, faiss, resources):
    with cupy.cuda.Stream(non_blocking=True):
        rows = cupy.zeros((10, 4), np.float32)
        index = faiss.GpuIndexFlatL2(resources, 4)
        index.add_c(10, faiss.cast_integer_to_float_ptr(rows.data.ptr))
    assert card.report()["unordered"] > 0


def test_a_read_past_an_allocation_is_refused(cupy, capfd):
    source = 'extern "C" __global__ void read(int* cells, int at) { cells[0] = cells[at]; }'
    with cupy.cuda.using_allocator(None):
        cells = cupy.empty(3, np.int32)
    read = cupy.RawKernel(source, "read")
    read((1,), (1,), (cells, np.int32(2)))
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
        read((1,), (1,), (cells, np.int32(3)))
    assert "outside every allocation" in capfd.readouterr().err
