import pytest
from distributed import Client


@pytest.mark.parametrize("moment", ["solve", "write-chunks"])
def test_losing_and_gaining_workers_changes_nothing(
    cluster, start, store, tmp_path, assert_clean, wait_until, moment
):
    address, add_worker = cluster()
    first, second = add_worker(), add_worker()

    def tasks_done(dask_scheduler):
        groups = dask_scheduler.task_prefixes.items()
        return sum(group.state_counts["memory"] for name, group in groups if moment in name)

    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        job = start(f"dhmd_dask denoise {store} out.zarr --scheduler {address}")
        wait_until(lambda: client.run_on_scheduler(tasks_done))
        # With both gone, only a worker that joins now can finish the job.
        first.kill()
        second.kill()
        assert not (tmp_path / "out.zarr").exists()
        add_worker()
        _, err = job.communicate(timeout=120)
    assert (job.returncode, err) == (0, "")
    assert_clean(tmp_path / "out.zarr")
