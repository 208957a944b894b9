"""What runs on which worker, and what happens when one is too small or dies."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from gpusmote import SMOTE, RandomOverSampler, RandomUnderSampler

from .helpers import assert_as_on_one_machine, da, dask, data, lazy

pytestmark = pytest.mark.needs("dask")


class Witness(NearestNeighbors):
    """Notes which process saw how many rows. Given a `fuse`, the first one to take it is killed."""

    def __init__(self, folder=None, fuse=None, n_neighbors=6):
        super().__init__(n_neighbors=n_neighbors)
        self.folder, self.fuse = folder, fuse

    def kneighbors(self, X, return_distance=False):
        with open(Path(self.folder) / str(os.getpid()), "a") as notes:
            print(len(X), self.n_samples_fit_, file=notes)
        return die_once(super().kneighbors(X, return_distance=return_distance), self.fuse)


def die_once(value, fuse):
    try:
        os.remove(fuse or "")
    except FileNotFoundError:
        return value
    os.kill(os.getpid(), signal.SIGKILL)


def test_workers_share_the_queries_and_each_sees_the_whole_class(client, tmp_path):
    SMOTE(k_neighbors=Witness(tmp_path)).fit_resample(*lazy(*data((900, 100))))
    assert {int(file.name) for file in tmp_path.iterdir()} == set(client.run(os.getpid).values())
    queries, pools = np.vstack([np.loadtxt(file, ndmin=2) for file in tmp_path.iterdir()]).T
    assert (queries.sum(), queries.max(), set(pools)) == (100, 25, {100})


def test_no_task_holds_more_than_a_partition_or_a_growing_class():
    X, y = data((4000, 100))
    sizes = []

    def note(key, result, *_):
        if getattr(result, "ndim", 0) == 2 and result is not X:
            sizes.append(len(result))

    with dask.callbacks.Callback(posttask=note), dask.config.set(scheduler="sync"):
        X_out, _ = SMOTE().fit_resample(*lazy(X, y, 200))
        X_out.sum().compute(optimize_graph=False)
    assert max(sizes) == 200


def test_a_worker_killed_in_the_search_and_again_in_the_output(client, tmp_path):
    X, y = data((900, 100))
    expected, _ = SMOTE(random_state=0).fit_resample(X, y)
    fuse = tmp_path / "fuse"
    fuse.touch()
    sampler = SMOTE(random_state=0, k_neighbors=Witness(tmp_path, fuse))
    X_out, _ = sampler.fit_resample(*lazy(X, y))
    assert not fuse.exists()
    client.wait_for_workers(2, timeout=60)
    fuse.touch()
    found = X_out.map_blocks(die_once, str(fuse), meta=X[:0]).compute()
    assert not fuse.exists()
    np.testing.assert_array_equal(found, expected)


def test_a_class_too_large_for_a_worker_is_refused_before_it_is_gathered(client):
    y = np.repeat([0, 1], [60_000, 40_000])
    X = da.zeros((len(y), 2000), chunks=(5000, -1))
    with pytest.raises(MemoryError, match=r"Class 1 \(40,000 rows\) must fit in one worker"):
        SMOTE().fit_resample(X, y)


def test_workers_search_on_their_own_gpu(cupy):
    X, y = data((60, 20))
    with dask.config.set(scheduler="sync"):
        sampler, _ = assert_as_on_one_machine(
            X, y, *lazy(X, y, 30), lambda: SMOTE(random_state=1, device="cuda", engine="native")
        )
    assert sampler.device_ == "cuda:0"


def test_the_client_needs_no_gpu(client):
    """So it is a worker, and not the client, that finds none."""
    with pytest.raises(RuntimeError, match="The GPU cannot be used") as caught:
        SMOTE(device="cuda").fit_resample(*lazy(*data()))
    assert any(entry.name == "_search_block" for entry in caught.traceback)


@pytest.mark.parametrize("kind", [SMOTE, RandomOverSampler, RandomUnderSampler])
def test_one_process_never_holds_most_of_x_though_most_of_it_moves(kind, tmp_path):
    """With nothing on disk, all of X would wait in memory.

    Dask's order of tasks varies. It leaves up to one partition for each level of dealing, of which
    there are five here, and two more. So X needs many partitions for that to be a small share.
    """
    X, y = data([210] + [200] * 39)
    sampler, held = kind(random_state=0), []

    def note(key, result, graph, state, worker):
        arrays = (value for value in state["cache"].values() if getattr(value, "ndim", 0) == 2)
        held.append(sum(map(len, arrays)))

    def read(rows):
        return X[rows]

    lazy_X = da.arange(len(X), chunks=201).map_blocks(read, new_axis=1, chunks=(201, 8), meta=X[:0])
    config = {"scheduler": "sync", "temporary_directory": str(tmp_path)}
    with dask.callbacks.Callback(posttask=note), dask.config.set(config):
        X_out, _ = sampler.fit_resample(lazy_X, y)
        X_out.sum().compute(optimize_graph=False)
    assert 200 <= max(held) < len(X) / 4
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(X_out.compute(), kind(random_state=0).fit_resample(X, y)[0])


def test_a_result_that_was_planned_with_no_cluster_can_be_computed_on_one(request):
    X, y = data()
    X_out, _ = SMOTE(random_state=0).fit_resample(*lazy(X, y))
    request.getfixturevalue("client")
    np.testing.assert_array_equal(X_out.compute(), SMOTE(random_state=0).fit_resample(X, y)[0])
