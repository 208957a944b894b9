"""Each kernel alone against its NumPy twin, on odd shapes and arbitrary bits."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusmote.devices import Block, Cpu, DrawTables, Features, Parents, kernels, numbers
from gpusmote.devices.base import CLASS_PLAN
from gpusmote.devices.discovery import open_gpu
from gpusmote.devices.kernels import C_TYPES
from gpusmote.neighbors import Query, dense_space
from gpusmote.neighbors.engines.base import Jobs, Points
from gpusmote.neighbors.engines.blas import Blas
from gpusmote.neighbors.engines.fused import Fused, TensorCores
from gpusmote.schema.levels import factorize
from tests.emulator import KernelFault
from tests.reference import same_bits

CPU = Cpu()


@pytest.fixture
def gpu(cupy):
    device = open_gpu(None, CPU)
    with device.scope():
        yield device


def arbitrary(kind, shape, rng):
    """Finite values from all over the type's range."""
    dtype = np.dtype("uint16" if kind == "bfloat16" else kind)
    if kind == "bool":
        return rng.random(shape) < 0.5
    data = (
        np.frombuffer(rng.bytes(dtype.itemsize * shape[0] * shape[1]), dtype).reshape(shape).copy()
    )
    with np.errstate(invalid="ignore"):
        data[~np.isfinite(numbers.widen(data, kind))] = 1
    data[:6] = numbers.narrow(rng.choice([-1e308, 1e308, 1e-39, -3e-40, 3, 0], (6, shape[1])), kind)
    return data


def strided(array):
    """The same values, in every other column of a wider array, backwards."""
    return array.repeat(2, axis=1)[:, ::-1].copy()[:, ::-2]


@pytest.mark.parametrize(
    ("width", "layout"), [(1, None), (3, None), (8, strided), (8, None), (48, None)]
)
@pytest.mark.parametrize("kind", C_TYPES)
def test_rows(gpu, kind, width, layout):
    rng, n = np.random.default_rng(width), 301
    block = Block(arbitrary(kind, (14, width), rng), kind)
    steps = (2 * rng.integers(0, 2**23, n) + 1) / 2**24 * rng.choice([1, 1, -0.7], n)
    steps[:20] = 0.5
    parents = Parents(rng.integers(0, 14, n), rng.integers(0, 14, n), steps, np.zeros(n, int))
    shift = rng.normal(size=(n, width)) * rng.choice([0, 1, 1e30], (n, 1))

    def run(device):
        data = device.upload(block.data)
        there = Block(layout(data) if layout else data, kind), Parents(*map(device.upload, parents))
        outs = [device.xp.empty((n, width), block.data.dtype) for _ in range(3)]
        factor = device.cosine_factor(*there)
        device.interpolate(*there, outs[0])
        device.adjust(*there, factor, None, outs[1])
        device.adjust(*there, None, device.upload(shift), outs[2])
        wide = device.download(device.gather(there[0], there[1].seed)).astype(float)
        return [wide, *map(device.download, [factor, *outs])]

    for found, expected in zip(run(gpu), run(CPU), strict=True):
        assert same_bits(found, expected)


@pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
def test_a_row_that_is_its_own_neighbour_keeps_its_bits(gpu, kind):
    data, out = np.array([[np.nan, -np.nan, np.inf, -0.0]], kind), gpu.xp.empty((1, 4), kind)
    parents = Parents(*(gpu.upload(np.array([value])) for value in (0, 0, 0.0, -1)))
    gpu.interpolate(Block(gpu.upload(data), kind), parents, out)
    assert gpu.download(out).tobytes() == data.tobytes()


def test_a_blend_of_no_length_is_not_stretched(gpu):
    block = Block(gpu.upload(np.array([[1.0, 2], [-1, -2]])), "float64")
    parents = Parents(*(gpu.upload(np.array([value])) for value in (0, 1, 0.5, 0)))
    assert gpu.cosine_factor(block, parents).tolist() == [0]


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("offset", [False, True])
def test_draw(gpu, given, offset):
    rng = np.random.default_rng(0)
    plans = [
        (50, 2**64 - 5, 0, 7, 3, 0, 0, 0),
        (300, 9, 7, 5, 2, 0, 4, 3),
        (301, 1, 7, 5, 4, 4, 5, 0),
    ]
    picks, steps = (rng.integers(0, 48, 650), rng.random(650)) if given else (None, None)
    tables = DrawTables(
        np.array(plans, CLASS_PLAN),
        seeds=rng.integers(0, 9, 12),
        neighbors=rng.integers(0, 9, (12, 4)),
        step_scale=rng.normal(size=(12, 4)),
        step_offset=rng.normal(size=(12, 4)) if offset else None,
        seed_order=rng.integers(0, 5, 9),
        picks=picks,
        steps=steps,
    )
    far = rng.integers(0, 700 if given else 2**40, 30)
    for rows in (range(3, 700), np.append(rng.permutation(700), far)):
        found = gpu.parents(DrawTables(*map(gpu.upload, tables)), gpu.upload(rows))
        assert_array_equal([gpu.download(a) for a in found], CPU.parents(tables, rows))


@pytest.mark.parametrize(
    ("file", "name", "struct"),
    [
        ("draw.cu", "ClassPlan", CLASS_PLAN),
        ("tiles.cuh", "Item", kernels.ITEM),
        ("scan.cu", "Job", kernels.JOB),
        ("merge.cu", "Run", kernels.RUN),
    ],
)
def test_a_table_has_the_fields_of_its_kernels_struct(file, name, struct):
    fields = re.search(rf"struct {name} \{{\s*i64 (.*);", kernels.source(file))[1]
    assert struct.names == tuple(fields.split(", "))
    assert struct.itemsize == 8 * len(struct.names)


@pytest.mark.parametrize("profiled", [False, True])
@pytest.mark.parametrize("width", [0, 1, 37])
def test_distances(gpu, width, profiled):
    rng = np.random.default_rng(0)
    values, codes = rng.normal(size=(20, width)), rng.integers(0, 3, (20, 4), np.int32)
    features = Features(values, codes, rng.random((3, 11)) if profiled else None, 0.3)
    pairs = rng.integers(0, 20, 41), rng.integers(-1, 20, (41, 7))
    found = gpu.distances(Features(*map(gpu.upload, features)), *map(gpu.upload, pairs))
    assert same_bits(gpu.download(found), CPU.distances(features, *pairs))


@pytest.mark.parametrize(("m", "k"), [(1, 1), (3, 5), (33, 6), (200, 40)])
def test_smallest(gpu, m, k):
    rng = np.random.default_rng(0)
    ids = rng.permuted(np.tile(np.arange(m), (19, 1)), axis=1)
    ids[rng.random(ids.shape) < 0.3] = -1
    distances = np.where(ids < 0, np.inf, rng.integers(-1, 5, ids.shape))
    rows = [
        sorted(zip(*row, strict=True)) + [(np.inf, -1)] * k
        for row in zip(distances, ids, strict=True)
    ]
    expected = np.array([row[:k] for row in rows]).transpose(2, 0, 1)
    for device in (CPU, gpu):
        found = device.smallest(*map(device.upload, [distances, ids]), k)
        assert_array_equal([device.download(a) for a in found], expected)


@pytest.mark.parametrize(
    ("dtype", "low", "span"),
    [
        *(("?", 0, 2), ("i1", -128, 256), ("u1", 7, 200), ("i2", -300, 700), ("u4", 2**32 - 9, 9)),
        *(("i8", -(2**63), 65536), ("i8", -5, 65537), ("u8", 2**64 - 300, 300)),
        *(("f4", -3, 1000), ("f8", 2**40, 3), ("f8", 0.5, 3), ("f2", 0, 3)),
    ],
)
def test_labels(gpu, dtype, low, span):
    picks = [0, span - 1, *np.random.default_rng(0).integers(0, span, 5).tolist()] * 130
    values = np.array([low + pick for pick in picks], dtype)
    for ours, theirs in zip(
        factorize(gpu.upload(values)[::-1], gpu), factorize(values[::-1], CPU), strict=True
    ):
        assert same_bits(ours, theirs)


@pytest.mark.parametrize("width", [1, 7, 300])
@pytest.mark.parametrize("odd", [1.0, 1e-300, 0.0, 1e308, np.nan, -np.nan, np.inf])
def test_extent(gpu, width, odd):
    values, edges = (
        np.random.default_rng(0).uniform(-1, 1, (9000 // width + 9, width)),
        [0, 1, 5, 8],
    )
    values[5:8] *= odd
    edges = np.array([*edges, len(values)])
    spread, is_tiny = gpu.extent(gpu.upload(values), edges, 1e-200)
    if not np.isfinite(odd):
        assert not np.isfinite(spread)
        return
    assert (spread, is_tiny) == CPU.extent(values, edges, 1e-200)
    assert is_tiny == (odd == 1e-300)
    assert spread == (values.max(axis=0) / 2 - values.min(axis=0) / 2).max()


@pytest.mark.parametrize("n", [1, 256, 1000])
def test_permutation(gpu, n):
    assert_array_equal(gpu.download(gpu.permutation(2**63 + 5, n)), CPU.permutation(2**63 + 5, n))


@pytest.mark.parametrize(("dtype", "shape"), [("?", ()), ("f2", (3,)), ("f4", (2, 3)), ("i8", ())])
def test_take_and_extend(gpu, dtype, shape):
    array = np.random.default_rng(0).integers(0, 99, (300, *shape)).astype(dtype)
    rows, counts = np.array([299, 0, 7]), np.array([2, 0, 500])
    for device in (CPU, gpu):
        there, out = device.upload(array), device.xp.empty((802, *shape), dtype)
        device.extend(there, rows, counts, out)
        assert same_bits(device.download(out), np.concatenate([array, array[rows.repeat(counts)]]))
        assert same_bits(device.download(device.take(there, device.upload(rows))), array[rows])


def test_others(gpu):
    ids, queries = np.array([[0, 4, 2], [4, 2, 1], [0, 1, 2], [4, -1, -1]]), np.array([0, 2, 3, 4])
    for device in (CPU, gpu):
        found = device.others(device.upload(ids), queries, np.arange(5) * 10)
        assert found.tolist() == [[40, 20], [40, 10], [0, 10], [40, 40]]


@pytest.mark.parametrize("segments", [1, 3])
def test_first_copies(gpu, segments):
    rng = np.random.default_rng(0)
    values, codes = (
        rng.choice([0.0, -0.0, 1e-310], (600, 9)),
        rng.integers(0, 2, (600, 1), np.int32),
    )
    edges, seen = np.arange(segments + 1) * 600 // segments, {}
    keys = zip(np.arange(600) * segments // 600, map(tuple, values), codes[:, 0], strict=True)
    expected = [seen.setdefault(key, row) for row, key in enumerate(keys)]
    query = Query(np.arange(600), 1, edges, np.arange(segments))

    def first_copies():
        features = Features(*map(gpu.upload, [values, codes]))
        return dense_space(gpu, features, 1.0, (2,)).first_copies(query)

    assert first_copies().tolist() == expected and len(seen) < 600
    values[:, 4] = np.arange(600)
    assert first_copies() is None


@pytest.mark.parametrize("k", [1, 4, 9])
def test_vote(gpu, k):
    rng = np.random.default_rng(k)
    codes, voters = rng.integers(0, 3, (30, 5), np.int32), rng.integers(0, 30, (70, 1 + k))

    def winner(column, fallback, rows):
        votes = [(column[rows] == column[row]).sum() for row in rows]
        return rows[np.argmax(votes)] if max(votes) > 1 else fallback

    expected = [
        [winner(column, fallback, rest) for column in codes.T] for fallback, *rest in voters
    ]
    for device in (CPU, gpu):
        assert_array_equal(
            device.download(device.vote(*map(device.upload, [codes, voters]))), expected
        )


@pytest.mark.parametrize("voted", [True, False])
@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
def test_copy_categories(gpu, dtype, voted):
    rng = np.random.default_rng(0)
    data, seed = rng.integers(1, 99, (30, 6)).astype(dtype), rng.integers(0, 30, 200)
    args = np.array([1, 5]), rng.integers(0, 30, (8, 2)) if voted else None
    parents = Parents(seed, seed, np.zeros(200), rng.integers(-1, 8, 200))
    expected, found = np.zeros((200, 6), dtype), gpu.xp.zeros((200, 6), dtype)
    CPU.copy_categories(data, *args, parents, expected)
    gpu.copy_categories(
        strided(gpu.upload(data)), *map(gpu.upload, args), Parents(*map(gpu.upload, parents)), found
    )
    assert expected.any() and same_bits(gpu.download(found), expected)


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("kind", [*numbers.FLOATS, "bool", "int16", "uint64"])
def test_keep_gaps(gpu, kind, marked):
    rng = np.random.default_rng(0)
    data = arbitrary(kind, (30, 7), rng)
    nulls = rng.random(data.shape) < (0.2 if marked else 0)
    is_nan = rng.random(data.shape) < (0.2 if kind in numbers.FLOATS else 0)
    if is_nan.any():
        data[is_nan] = 0x7FC0 if kind == "bfloat16" else np.nan
    seed, neighbor = rng.integers(0, 30, (2, 300))
    given = seed, neighbor, rng.random(300), seed
    for device, layout in ((CPU, np.asarray), (gpu, strided)):
        block, parents = (
            Block(layout(device.upload(data)), kind),
            Parents(*map(device.upload, given)),
        )
        out = device.xp.empty((300, 7), data.dtype)
        device.interpolate(block, parents, out)
        blends = device.download(out).copy()
        device.keep_gaps(block, layout(device.upload(nulls)) if marked else None, parents, out)
        gaps = (nulls | is_nan)[seed] | (nulls | is_nan)[neighbor]
        assert same_bits(device.download(out), np.where(gaps, data[seed], blends))


@pytest.mark.parametrize(("d", "m"), [(5, 3), (40, 16), (70, 17), (128, 43), (150, 9), (20, 200)])
@pytest.mark.parametrize("make", ["blas", "float32", "float64", "tensor"])
def test_shortlist_is_the_nearest_within_its_error_bound(gpu, make, d, m):
    """The search would hide a poor shortlist behind its later rounds, so it is checked here."""
    rng = np.random.default_rng(d)
    X = rng.normal(size=(1500, d))
    X[:700] = X[:700][np.argsort(-((X[:700] - X[0]) ** 2).sum(axis=1))]  # each beats the last
    engine = {"blas": Blas(CPU, "f4"), "tensor": TensorCores(gpu)}.get(make) or Fused(gpu, make)
    device = engine.device
    space = dense_space(device, Features(device.upload(X)), 5.0)
    points = space.points(engine, device.xp.zeros(d), None)
    spans = np.array([[0, 700], [701, 702], [900, 1500], [10, 12]])
    jobs = Jobs(np.arange(699, 560, -1), np.array([0, 130, 139]), spans, np.array([0, 3, 4]))
    there = jobs._replace(queries=device.upload(jobs.queries))
    listed, ids = map(
        device.download, engine.shortlist(points, there, m, device.xp.full(139, np.inf))
    )

    X *= space.scale
    for part, ranges in jobs.each():
        pool = np.concatenate([np.arange(*span) for span in ranges])
        for query, values, found in zip(jobs.queries[part], listed[part], ids[part], strict=True):
            exact, size = ((X - X[query]) ** 2).sum(axis=1), min(m, len(pool))
            assert len(set(found[:size]) & set(pool)) == size and (found[size:] == -1).all()
            for true in (exact[found[:size]], np.sort(exact[pool])[:size]):
                bound = engine.error(np.sqrt(true), np.linalg.norm(X[query]), points)
                assert (np.abs(values[:size] - true) <= bound).all()


@pytest.mark.parametrize("d", [40, 150])
def test_the_tensor_shortlist_of_the_oldest_cards(emulated, request, d):
    emulated.compute_capability = "75"
    gpu = request.getfixturevalue("gpu")
    test_shortlist_is_the_nearest_within_its_error_bound(gpu, "tensor", d, 16)


@pytest.mark.parametrize("d", [40, 150])
def test_the_emulator_catches_a_missing_wait(emulated, gpu, monkeypatch, d):
    source = kernels.source
    monkeypatch.setattr(kernels, "source", lambda f: source(f).replace("wait_for_copies();", ""))
    with pytest.raises(KernelFault, match="while its copy is in flight"):
        test_shortlist_is_the_nearest_within_its_error_bound(gpu, "tensor", d, 16)


@pytest.mark.parametrize("m", [9, 20])
@pytest.mark.parametrize("make", ["float32", "float64", "tensor"])
def test_shortlist_stops_at_each_querys_own_ceiling(gpu, make, m):
    engine = TensorCores(gpu) if make == "tensor" else Fused(gpu, make)
    line = np.arange(200)
    space = dense_space(gpu, Features(gpu.upload(line[:, None] * 1.0)), 200.0)
    jobs = Jobs(gpu.upload(line), np.array([0, 200]), np.array([[0, 200]]), np.array([0, 1]))
    reach = np.random.default_rng(0).choice([0.5, 1.5, 3.5, np.nan], 200)
    ceiling = gpu.upload((reach * space.scale) ** 2)
    ids = engine.shortlist(space.points(engine, gpu.xp.zeros(1), None), jobs, m, ceiling)[1]
    for query, found in enumerate(gpu.download(ids)):
        assert sorted(found[found >= 0]) == line[abs(line - query) < reach[query]].tolist()


def unfilled(gpu, shape, dtype):
    """A huge array, of which a test writes only the ends."""
    if gpu.free_bytes() < 1.1 * np.prod(shape) * np.dtype(dtype).itemsize:
        pytest.skip("the GPU has too little memory")
    return gpu.xp.empty(shape, dtype)


@pytest.mark.parametrize(("seed", "neighbor"), [(0, 1), (1, 0)])
def test_row_offsets_beyond_32_bits(gpu, seed, neighbor):
    host = np.arange(32, dtype=np.uint8).reshape(2, 16) * 7
    far = unfilled(gpu, (2**32 + 32,), np.uint8).reshape(-1, 16)[:: 2**28 + 1]
    far[...] = gpu.upload(host)

    def run(device, data):
        given = (np.array([value]) for value in (seed, neighbor, 0.25, 0))
        block, parents = Block(data, "uint8"), Parents(*map(device.upload, given))
        outs = [device.xp.zeros((1, 16), np.uint8) for _ in range(3)]
        factor = device.cosine_factor(block, parents)
        device.interpolate(block, parents, outs[0])
        device.adjust(block, parents, factor, None, outs[1])
        device.copy_categories(data, device.xp.arange(1), parents.seed[None], parents, outs[2])
        device.keep_gaps(block, data > 100, parents, outs[0])
        return [a.tolist() for a in (factor, device.gather(block, parents.seed), *outs)]

    assert run(gpu, far) == run(CPU, host)


def test_search_offsets_beyond_32_bits(gpu):
    """The last row of each array starts 4 GiB in."""
    last, xp = 2**26, gpu.xp
    ends, near = gpu.upload(np.array([0, last])), gpu.upload(np.array([[1.0], [4.0]]))
    coords, norms = unfilled(gpu, (last + 1, 16), "f4"), xp.empty(last + 1, "f4")
    coords[ends], norms[ends] = near, 16 * near[:, 0] ** 2
    jobs = Jobs(ends, np.array([0, 2]), np.array([[last, last + 1]]), np.arange(2))
    listed, ids = Fused(gpu, "f4").shortlist(Points(coords, norms, 16), jobs, 1, xp.full(2, np.inf))
    assert (listed.tolist(), ids.tolist()) == ([[144], [0]], [[last], [last]])

    del coords
    values = unfilled(gpu, (last + 1, 8), "f8")
    values[ends] = near
    assert gpu.distances(Features(values), ends, ends[::-1, None]).tolist() == [[72], [72]]


@pytest.mark.parametrize("shape", [(1, 2), (7, 3), (1037, 5)])
def test_deviations(gpu, shape):
    rng = np.random.default_rng(0)
    values = rng.normal(3, 2, shape) * 10.0 ** rng.choice([-200, 0, 200], shape[1])
    values[rng.random(shape) < 0.1] = np.nan
    values[:, -1] = np.inf
    found = gpu.deviations(gpu.upload(np.hstack([values, values]))[:, : shape[1]]).get()
    assert same_bits(found, CPU.deviations(values)) and found[-1] == 0
    if len(values) > 1:
        unit = np.nanmax(abs(values[:, 0]))
        assert found[0] / unit == pytest.approx(np.nanstd(values[:, 0] / unit))


@pytest.mark.parametrize("slots", [1, 1 << 18])
@pytest.mark.parametrize("kind", ["float32", "float64", "int64", "uint8"])
def test_level_codes(gpu, monkeypatch, kind, slots):
    monkeypatch.setattr("gpusmote.devices.cuda._MOST_SLOTS", slots)
    rng = np.random.default_rng(0)
    levels = {
        "float32": [0.0, -0.0, np.nan, -np.nan, 1e-40, 2e-40, np.inf],
        "float64": [0.0, -0.0, np.nan, -np.nan, 5e-324, 1.0],
        "int64": [2**62, 2**62 + 1, -1],
        "uint8": range(256),
    }[kind]
    data = rng.choice(np.array(levels, kind), (700, 4))
    codes, counts = gpu.level_codes(Block(gpu.upload(data), kind), np.array([3, 1]))
    for column, own, count in zip(data.T[[3, 1]], codes.get().T, counts, strict=True):
        expected = np.unique(column, return_inverse=True)[1]
        assert_array_equal(own[:, None] == own, expected[:, None] == expected)
        assert count == expected.max() + 1 == own.max() + 1


@pytest.mark.parametrize("n", [0, 1, 300])
def test_in_turn(gpu, n):
    rng = np.random.default_rng(0)
    lacking = rng.integers(0, 3, n, np.int32)
    gifts = (rng.random((n, n)) < 0.02).astype(np.int32)
    found, takers = gpu.upload(lacking), []
    gpu.in_turn(found, gpu.upload(gifts))
    for i in range(n):
        takers += [i] * int(lacking[i] > gifts[takers, i].sum())
    CPU.in_turn(lacking, gifts)
    assert_array_equal(found.get(), lacking)
    assert np.flatnonzero(lacking > 0).tolist() == takers


@pytest.mark.parametrize("value", [0.5, 1 + 2.0**-20, 1e-40, float(np.float32(1e-40)), 0.1, np.nan])
def test_narrowed_floats_arrive_unchanged(gpu, value):
    values = np.ones((2000, 3))
    values[-1, -1] = value
    assert same_bits(gpu.upload(values).get(), values)


@pytest.mark.parametrize("value", [0, 255, 256, 2**32, 2**63 - 1, -1])
def test_narrowed_integers_arrive_unchanged(gpu, value):
    values = np.append(np.ones(5000, np.int64), value)
    assert same_bits(gpu.upload(values).get(), values)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("rows", [None, np.arange(0, 500, 3)])
def test_rows_travel_in_pieces_on_threads(cupy, monkeypatch, order, rows):
    monkeypatch.setattr("gpusmote.devices.transfer.PIECE_BYTES", 1000)
    gpu, data = open_gpu(None, Cpu(3)), np.arange(3500.0).reshape(500, 7).copy(order)
    expected = data if rows is None else data[rows]
    there, out = gpu.upload(data, rows), np.empty(expected.shape, order=order)
    assert there.flags.c_contiguous and gpu.download(there, out) is out
    assert_array_equal(out, expected)
