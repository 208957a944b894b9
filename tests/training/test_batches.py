"""`batches` on the host: what an epoch holds, ranks, resuming and memory."""

import itertools
import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpusmote
from gpusmote import SMOTE
from gpusmote.containers.arrays.memmaps import by_reference
from tests.training.helpers import SAMPLERS, X, joined, make_data, rows, smote, y


@pytest.mark.parametrize("source", [int, np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("name", SAMPLERS)
def test_unshuffled_first_epoch_is_fit_resample(name, source):
    batches = SAMPLERS[name](random_state=source(3)).batches(X, y, 37, shuffle=False)
    assert rows(batches) == rows([SAMPLERS[name](random_state=source(3)).fit_resample(X, y)])


def test_generators_move_on_as_under_fit_resample():
    for source in (np.random.RandomState, np.random.default_rng):
        ours, theirs = source(1), source(1)
        smote(random_state=ours)
        SMOTE(random_state=theirs).fit_resample(X, y)
        assert ours.random() == theirs.random()


@pytest.mark.parametrize("dtype", ["float16", "float64", "int16", "int64", "bool"])
def test_dtypes_trailing_shapes_and_one_hot_labels(dtype):
    cube, hot = make_data(dtype)[0].reshape(-1, 2, 2), np.eye(3, dtype=np.float32)[y]
    found = joined(SMOTE(random_state=0).batches(cube, hot, 50, shuffle=False))
    for ours, theirs in zip(found, SMOTE(random_state=0).fit_resample(cube, hot), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_originals_keep_their_bits():
    odd = X.copy()
    odd[np.flatnonzero(y == 0)[0]] = np.nan, np.inf, -0.0, 1e-45
    assert set(rows([(odd, y)])) <= set(rows(SMOTE(random_state=0).batches(odd, y, 16)))


@pytest.mark.parametrize("container", [sparse.csr_matrix, np.ndarray.tolist, np.asfortranarray])
def test_other_containers_come_back(container):
    data, labels = container(X.astype(float)), [f"class {label}" for label in y]
    batches = list(SMOTE(random_state=0).batches(data, labels, 64, shuffle=False))
    assert {(type(a), type(b)) for a, b in batches} == {(type(data), list)}
    found = joined(batches, lambda a: a.toarray() if sparse.issparse(a) else np.array(a))
    expected = SMOTE(random_state=0).fit_resample(X.astype(float), labels)
    assert [side.tolist() for side in found] == [expected[0].tolist(), expected[1]]


@pytest.mark.parametrize("container", [sparse.csc_matrix, sparse.coo_array, sparse.csr_array])
def test_sparse_batches_are_the_dense_ones(container):
    data = np.where(np.abs(X) > 0.7, X, 0)
    found, expected = (
        list(SMOTE(random_state=0).batches(given, y, 50)) for given in (container(data), data)
    )
    assert {type(a) for a, _ in found} == {container}
    assert [a.toarray().tolist() for a, _ in found] == [a.tolist() for a, _ in expected]


def test_a_sparse_batch_takes_no_memory_for_the_other_rows():
    data = sparse.csr_array(np.random.default_rng(0).random((400_000, 20)).round())
    labels = np.arange(400_000) < 50
    batches = iter(SMOTE(sampling_strategy={True: 100}, random_state=0).batches(data, labels, 1))
    next(batches)
    tracemalloc.start()
    for _ in itertools.islice(batches, 1100):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.data.nbytes / 10


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("mixed", [False, True])
def test_frames_come_back(library, mixed):
    module = pytest.importorskip(library)
    columns = {"a": X[:, 0], "b": X[:, 1]}
    if mixed:
        columns |= {"n": X[:, 2].astype(int), "city": [f"c{v}" for v in X[:, 3]]}
    frame, labels = module.DataFrame(columns), module.Series(y)
    sampler = gpusmote.SMOTENC(["city"], random_state=0) if mixed else SMOTE(random_state=0)
    pieces = zip(*sampler.batches(frame, labels, 64, shuffle=False), strict=True)
    options = {"ignore_index": True} if library == "pandas" else {}
    for side, expected in zip(pieces, sampler.fit_resample(frame, labels), strict=True):
        assert module.concat(side, **options).equals(expected)


@pytest.mark.parametrize("source", [int, np.random.RandomState])
def test_each_epoch_has_the_originals_once_and_fresh_rows(source):
    batches, originals, seen = smote(random_state=source(0)), rows([(X, y)]), set()
    for _ in range(3):
        epoch = list(batches)
        new = set(rows(epoch)) - set(originals)
        assert sorted(rows(epoch)) == sorted([*originals, *new])
        assert np.bincount(joined(epoch)[1]).tolist() == [101] * 3
        assert len(epoch) == len(batches) == 10
        assert not new & seen
        seen |= new


def test_later_epochs_use_true_neighbours_of_every_seed():
    batches, seeds = SAMPLERS["few"](random_state=0).batches(X, y, 64), set()
    gaps = ((X[:, None].astype(float) - X) ** 2).sum(axis=2)
    gaps[(y[:, None] != y) | np.eye(len(y), dtype=bool)] = np.inf
    for _ in range(100):
        seed, neighbor, step, new = batches.provenance()
        found, labels = joined(batches)
        np.testing.assert_allclose(
            found, X[seed] + step[:, None] * (X[neighbor] - X[seed]), atol=1e-4
        )
        assert (labels == y[seed]).all()
        assert (gaps.argsort(axis=1)[seed[new], :5] == neighbor[new, None]).any(axis=1).all()
        seeds |= set(seed[new])
    assert seeds == set(np.flatnonzero(y))


def test_long_epochs_and_batches_of_any_size_agree():
    sampler = SMOTE(sampling_strategy={1: 40_000}, random_state=0)
    first, *others = (joined(sampler.batches(X, y, size)) for size in (999, 20_000, 10**6))
    np.testing.assert_equal(others, [first, first])


@pytest.mark.parametrize("name", ["smote", "cosine", "smotenc", "copies", "noise"])
def test_blocks_of_any_size_give_the_same_batches_and_resume_anywhere(name, monkeypatch):
    def start():
        return SAMPLERS[name](random_state=0).batches(X, y, 7)

    expected = [rows([batch]) for batch in start()]
    monkeypatch.setattr("gpusmote.training.blocks.MOST_BATCHES", 5)
    batches, restarted = start(), start()
    for served, batch in enumerate(batches, 1):
        assert rows([batch]) == expected[served - 1]
        batch[0][...], batch[1][...] = 0, 0
        restarted.load_state_dict(batches.state_dict())
        assert [rows([later]) for later in restarted] == expected[served:]


def test_a_finished_pass_moves_on_and_a_peek_does_not():
    reference = smote()
    epochs = [rows(reference) for _ in range(4)]
    batches = smote()
    next(iter(batches))
    assert rows(batches) == epochs[0]
    assert rows(itertools.islice(batches, len(batches))) == epochs[1]
    assert rows(batches) == epochs[2]
    for epoch in (3, 3, 0):
        batches.set_epoch(epoch)
        assert rows(batches) == epochs[epoch]
    assert batches.epoch == 1
    whole = smote(1000)
    next(iter(whole))
    assert [rows(whole), rows(whole)] == epochs[:2]


@pytest.mark.parametrize("size", [32, 1000])
def test_only_the_first_of_several_peeks_is_free(size):
    reference, batches = smote(size), smote(size)
    firsts = [rows(reference)[:size] for _ in range(6)]
    assert [rows([next(iter(batches))]) for _ in range(5)] == firsts[:1] + firsts[:4]
    assert rows(batches)[:size] == firsts[4]
    assert rows([next(iter(batches))]) == rows(batches)[:size] == firsts[5]
    for _ in range(3):
        batches.set_epoch(1)
        assert rows([next(iter(batches))]) == firsts[1]
        assert batches.epoch == 1


def test_an_epoch_may_start_at_any_row():
    batches = smote()
    epoch = rows(batches)
    batches.set_epoch(0, start=100)
    batches.set_epoch(0)
    assert rows(batches) == epoch[100:]


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize("name", ["smote", "noise", "under", "regression"])
def test_a_row_has_the_weight_of_its_seed_row(name, container):
    others = {
        "under": gpusmote.RandomUnderSampler,
        "regression": lambda: gpusmote.SMOTER(bins=[20]),
    }
    weights, target = np.arange(len(y)) / 7, X[:, 0] if name == "regression" else y
    batches = (SAMPLERS | others)[name]().batches(X, target, 32, sample_weight=container(weights))
    unweighted = (SAMPLERS | others)[name]().batches(X, target, 32)
    batches = pickle.loads(pickle.dumps(batches))
    unweighted.load_state_dict(batches.state_dict())
    for _ in range(2):
        seed, served = batches.provenance().seed, list(batches)
        assert type(served[0][2]) is type(container(weights))
        np.testing.assert_equal(joined(served), [*joined(unweighted), weights[seed]])


def test_both_parents_share_a_group_in_every_epoch_and_a_state_needs_the_same_groups():
    groups = np.arange(len(y)) % 3
    batches = smote(random_state=None, groups=groups)
    batches.load_state_dict(smote(groups=groups).state_dict())
    for _ in range(3):
        seed, neighbor, _, new = batches.provenance()
        assert (groups[seed] == groups[neighbor]).all() and (seed != neighbor)[new].all()
        list(batches)
    for others in (None, np.arange(len(y)) % 2):
        with pytest.raises(ValueError, match="saved for other rows"):
            smote(groups=others).load_state_dict(batches.state_dict())


@pytest.mark.parametrize("steps", [2, 9])
def test_a_pass_that_is_cut_short_has_used_its_epoch(steps):
    reference, batches = smote(), smote()
    for epoch in range(3):
        assert batches.epoch == epoch
        np.testing.assert_array_equal(batches.provenance(), reference.provenance())
        served = []
        for batch in batches:
            assert batches.epoch == epoch
            served.append(batch)
            if len(served) == steps:
                break
        assert rows(served) == rows(reference)[: 32 * steps]
        assert batches.state_dict()["position"] == 32 * steps
    batches.set_epoch(2)
    assert rows(itertools.islice(batches, steps)) == rows(served)


def test_a_pass_that_is_left_open_has_used_its_epoch_too():
    reference, batches = smote(), smote()
    held = iter(batches)
    next(held), next(held)
    reference.set_epoch(1)
    assert rows(batches) == rows(reference)


def test_an_epoch_may_be_chosen_until_the_first_batch_is_taken():
    reference, batches = smote(), smote()
    reference.set_epoch(4)
    waiting = iter(batches)
    batches.sampler.set_epoch(4)
    served = [next(waiting)]
    assert batches.state_dict()["position"] == 32
    batches.set_epoch(9)
    assert rows([*served, *waiting]) == rows(reference)
    assert batches.epoch == 9


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("world_size", [1, 2, 3, 7])
def test_ranks_take_turns_along_one_epoch(world_size, drop_last):
    alone = smote()
    shares = [
        smote(10, rank=r, world_size=world_size, drop_last=drop_last) for r in range(world_size)
    ]
    for _ in range(2):
        epoch, served = rows(alone), [list(share) for share in shares]
        assert len({tuple(len(labels) for _, labels in share) for share in served}) == 1
        assert len(served[0]) == len(shares[0])
        together = [row for turn in zip(*map(rows, served), strict=True) for row in turn]
        if drop_last:
            assert together == epoch[: 303 - 303 % (10 * world_size)]
        else:
            assert together == epoch + epoch[: -303 % world_size]


def test_more_ranks_than_rows():
    assert rows(smote(rank=650, world_size=700)) == [rows(smote())[650 - 606]]


@pytest.mark.parametrize("source", [None, np.random.default_rng(), np.random.RandomState()])
def test_ranks_that_cannot_share_a_key_refuse(source):
    with pytest.raises(ValueError, match="same int as random_state"):
        smote(random_state=source, rank=0, world_size=2)


@pytest.mark.parametrize(
    "source",
    [
        lambda: 5,
        lambda: None,
        np.random.default_rng,
        np.random.RandomState,
        lambda: np.random.RandomState(np.random.Philox()),
    ],
)
@pytest.mark.parametrize("name", ["smote", "percent", "adasyn", "kmeans", "noise"])
@pytest.mark.filterwarnings("ignore:KMeansSMOTE found no")
def test_a_restart_resumes_the_very_same_rows(name, source):
    first = SAMPLERS[name](random_state=source()).batches(X, y, 32)
    list(first)
    running = iter(first)
    list(itertools.islice(running, 3))
    state = json.loads(json.dumps(first.state_dict()))
    second = SAMPLERS[name](random_state=source()).batches(X, y, 32)
    second.load_state_dict(state)
    assert second.state_dict() == state
    second.set_epoch(1)
    next(iter(second))
    assert rows(second) == rows(running)
    assert rows(second) == rows(first)


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_state_from_any_step_neither_repeats_nor_skips(drop_last):
    first, served, states = smote(64, drop_last=drop_last), [], []
    for batch in first:
        served.append(batch)
        states.append(first.state_dict())
    following = rows(first)
    for step, state in enumerate(states, 1):
        second = smote(64, drop_last=drop_last)
        second.load_state_dict(state)
        assert rows(second) == rows(served[step:])
        assert rows(second) == following


def test_a_state_serves_another_world_size():
    before = smote(10, rank=1, world_size=2)
    list(itertools.islice(before, 3))
    after = [smote(7, rank=rank, world_size=3) for rank in range(3)]
    for share in after:
        share.load_state_dict(before.state_dict())
    assert sorted(row for share in after for row in rows(share)) == sorted(rows(smote())[60:])


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    batches = smote()
    own = batches.state_dict()
    for state, message in [
        (smote(random_state=1).state_dict(), "another random_state"),
        (smote(shuffle=False).state_dict(), "shuffle=False"),
        (SMOTE(random_state=0, k_neighbors=3).batches(X, y, 8).state_dict(), "other rows"),
        (SMOTE(random_state=0).batches(X[::-1], y, 8).state_dict(), "other rows"),
        (own | {"format": 2}, "format 2"),
        (own | {"position": 304}, "position"),
        (own | {"epoch": -1}, "epoch"),
        ({"format": 1}, "lacks epoch"),
        ({}, "no 'format'"),
    ]:
        with pytest.raises(ValueError, match=message):
            batches.load_state_dict(state)
        assert batches.state_dict() == own
    with pytest.raises(ValueError, match="cannot be read"):
        smote(random_state=None).load_state_dict(own | {"random_state": "[1]"})


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["smote", "smotenc"])
def test_only_an_old_state_is_excused_by_a_change_of_rules(name, container):
    """Enormous values and categories each have other rules than in release 0.2.0."""
    data = X.astype(np.float64)
    data[-1, 0] = 1e300 if name == "smote" else 0
    batches = SAMPLERS[name](random_state=0).batches(container(data), y, 32)
    state = batches.state_dict() | {"position": 64, "plan": "that of other rules"}
    with pytest.raises(ValueError, match="saved for other rows"):
        batches.load_state_dict(state)
    del state["rules"]
    with pytest.warns(UserWarning, match="saved by an earlier gpusmote") as caught:
        batches.load_state_dict(state)
    assert caught[0].filename == __file__
    assert sum(len(labels) for _, labels in batches) == 303 - 64


def test_a_stored_state_of_format_1_still_leads_to_its_rows():
    """If this fails, the rows have changed, and users' checkpoints would not load."""
    line, labels = np.arange(12.0)[:, None] ** 2, [0] * 8 + [1] * 4
    batches = SMOTE(k_neighbors=2).batches(line, labels, 4)
    batches.load_state_dict(
        {
            "format": 1,
            "epoch": 2,
            "position": 8,
            "shuffle": True,
            "random_state": '{"key": 11749869230777074271}',
            "plan": "5ee19a2e9cc90413f07841e62afc2fbc0476a98d83e8647b2f3bcdf61c5753e5",
        }
    )
    left = [1.0, 97.1, 0.0, 4.0, 110.565, 121.0, 81.0, 120.311]
    assert joined(batches)[0].ravel().round(3).tolist() == left


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"batch_size": 2.0}, TypeError, "batch_size"),
        ({"batch_size": 304, "drop_last": True}, ValueError, "leaves no batch"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank must be from 0 to 1"),
        ({"rank": 0}, ValueError, "needs world_size"),
        ({"world_size": 2}, ValueError, "needs rank"),
        ({"sample_weight": [1.0]}, ValueError, r"sample_weight has shape \(1,\)"),
        ({"sample_weight": y.astype(str)}, TypeError, "sample_weight must hold numbers"),
        ({"random_state": "x"}, ValueError, "random_state"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        smote(**options)


def test_a_memmap_is_never_read_into_memory(tmp_path):
    """The file is 256 MiB, nearly all of it a hole."""
    big = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (1 << 15, 1 << 11))
    labels = np.arange(len(big)) < 20
    big[:20] = np.random.default_rng(0).random((20, big.shape[1]))
    big = np.load(tmp_path / "X.npy", mmap_mode="r")[:, 1:]
    tracemalloc.start()
    try:
        batches = SMOTE(random_state=0).batches(big, labels, 16)
        for found, label in itertools.islice(batches, 20):
            assert (found.any(axis=1) == label).all()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20
    assert len(pickle.dumps(batches)) < 1 << 20
    assert rows([next(iter(pickle.loads(pickle.dumps(batches))))]) == rows([next(iter(batches))])


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_views_of_a_memmap_survive_pickling(tmp_path, mode):
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    mapped = np.load(tmp_path / "X.npy", mmap_mode=mode)
    mapped[5] = 7
    for view in (mapped, np.asarray(mapped[9:2:-2, 1:]), mapped.copy()):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(by_reference(view))), view)


def test_no_framework_is_imported():
    code = (
        "import sys, gpusmote\n"
        "list(gpusmote.SMOTE(k_neighbors=1).batches([[0], [1], [2], [3], [4]], [0, 0, 0, 1, 1], 2))"
        "\nassert not {'torch', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
