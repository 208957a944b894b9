import pytest


@pytest.fixture(scope="package")
def running_client():
    import dask
    import distributed

    with (
        # Or a killed worker that is slow to restart, on a busy machine, is dropped for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit="1GiB",
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running_client):
    import dask

    running_client.wait_for_workers(2, timeout=60)
    with running_client.as_current(), dask.config.set(scheduler="distributed"):
        yield running_client


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Cut small data as large data is cut: several groups, blocks and partitions of new rows."""
    monkeypatch.setattr("gpusmote.dask.search._BLOCK_WORK", 1)
    monkeypatch.setattr("gpusmote.dask.resample._PART_BYTES", 1)
    monkeypatch.setattr("gpusmote.dask.resample._KEPT_BYTES", 0)
    monkeypatch.setattr("gpusmote.dask.rows._MOST_OUTPUTS", 2)
    monkeypatch.setattr("gpusmote.dask.categories._TALLIES_PER_SUM", 2)
    monkeypatch.setattr("gpusmote.dask.classes._GROUP_BYTES", 4000)
