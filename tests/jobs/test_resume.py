import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import psutil
import pytest
import xarray as xr

from dhmd_dask import denoise
from dhmd_dask.engine.journal import journal
from dhmd_dask.errors import InputError
from dhmd_dask.io import job, open_survey
from dhmd_dask.simulate import simulate

STAGE = "out.zarr.dhmd-unfinished"


def computed(output):
    """The passes that a run's output shows it to have made."""
    return re.findall(r"^(?!write)(.+): (\d+)/\2 tasks", output, re.MULTILINE)


def test_ten_kills_at_random_moments(start, store, tmp_path, assert_clean):
    chance, stage, outputs = random.Random(0), tmp_path / STAGE, []
    for kill in range(10):
        process = start(f"dhmd_dask denoise {store} out.zarr --resume")
        first_line = process.stdout.readline()  # Until then it only imports.
        time.sleep(chance.uniform(0, 0.05 * kill))
        process.kill()
        outputs.append(first_line + process.stdout.read())
        if (tmp_path / "out.zarr").exists():
            assert_clean(tmp_path / "out.zarr")
    outputs.append(start(f"dhmd_dask denoise {store} out.zarr --resume").communicate()[0])
    assert_clean(tmp_path / "out.zarr")
    assert not stage.exists()
    made = set()
    for passes in map(computed, outputs):
        assert len(made.intersection(passes)) <= 1
        made.update(passes)
    assert sum("done earlier" in output for output in outputs) > 2


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A folder with a copy of the input, and a job on it that was killed as it began to write."""
    return tmp_path_factory.mktemp("stopped")


@pytest.fixture
def half_written(stopped, start, store, tmp_path, wait_until):
    if not (stopped / STAGE).exists():
        shutil.copytree(store, tmp_path / "in.zarr")
        process = start("dhmd_dask denoise in.zarr out.zarr")
        wait_until((tmp_path / STAGE / "new" / "denoised" / "1.0").exists)  # The first band's last.
        process.kill()
        process.wait()
        shutil.copytree(tmp_path, stopped, dirs_exist_ok=True)
    shutil.copytree(stopped, tmp_path, dirs_exist_ok=True)
    return tmp_path / STAGE


def test_resume_redoes_only_what_is_absent_or_damaged(dhmd, half_written, assert_clean):
    with pytest.raises(InputError, match="never finished"):
        open_survey(half_written / "new")
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(half_written / "new")
    chunks = half_written / "new" / "denoised"
    kept = (chunks / "0.0").stat()
    (chunks / "2.0").write_bytes(b"")
    record = sorted(half_written.glob("*.npz"))[1]
    record.write_bytes(record.read_bytes()[:-100])

    status, out, _ = dhmd("denoise in.zarr out.zarr --resume")
    assert status == 0
    assert [label for label, _ in computed(out)] == ["pass 2"]
    assert_clean("out.zarr")
    assert dhmd("denoise in.zarr out.zarr --resume") == (0, "out.zarr is finished already\n", "")
    assert dhmd("denoise in.zarr out.zarr --resume --seed 1")[0] == 2
    assert sorted(path.name for path in Path().iterdir()) == ["in.zarr", "out.zarr"]
    assert Path("out.zarr/denoised/0.0").stat().st_mtime_ns == kept.st_mtime_ns


def test_resume_refuses_a_changed_job_and_keeps_the_work(dhmd, half_written, assert_clean):
    def refusal(options):
        status, _, err = dhmd(f"denoise in.zarr out.zarr {options}")
        assert (status, err.count("\n")) == (2, 1)
        assert (half_written / "new" / "denoised" / "0.0").exists()
        return err

    assert "pass --resume" in refusal("")
    assert "n_components has changed" in refusal("--resume --n-components 1")
    assert "write has changed" in refusal("--resume --write all")
    Path("in.zarr/data/3.0").touch()
    assert "the input has changed" in refusal("--resume")
    status, out, _ = dhmd("denoise in.zarr out.zarr --overwrite")
    assert (status, "done earlier" in out) == (0, False)
    assert_clean("out.zarr")


@pytest.mark.parametrize(
    ("send", "number", "status", "options"),
    [
        (os.kill, signal.SIGTERM, 143, "--workers 2"),
        (os.killpg, signal.SIGINT, 130, "--workers 2"),
        (os.kill, signal.SIGKILL, -9, "--workers 2"),
        (os.kill, signal.SIGTERM, 143, "--quiet"),
    ],
)
def test_signal_ends_every_process_and_keeps_the_passes(
    dhmd, start, store, tmp_path, wait_until, assert_clean, send, number, status, options
):
    process = start(f"dhmd_dask denoise {store} out.zarr {options}")
    wait_until(lambda: any((tmp_path / STAGE).glob("*.npz")))
    family = process.children(recursive=True)
    send(process.pid, number)
    _, err = process.communicate(timeout=10)
    assert process.returncode == status, err
    assert number == signal.SIGKILL or re.fullmatch(r"dhmd: \w+; run again with --resume.*\n", err)
    _, left = psutil.wait_procs(family, timeout=0.5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)
    assert "pilot: done earlier" in dhmd(f"denoise {store} out.zarr --resume")[1]
    assert_clean("out.zarr")


@pytest.mark.parametrize("in_memory", [0, 10**6])
@pytest.mark.parametrize("dim", ["sample", "feature"])
def test_replay_gives_the_same_model_under_correlated_noise(tmp_path, dim, in_memory):
    data = simulate(900, 60, strengths=(30,), column_spread=0)["data"].compute()
    data = data.rolling(feature=2, min_periods=1).mean()
    replayed, fits = [], []
    with (
        dask.config.set({"dhmd.in-memory-entries": in_memory}),
        job(tmp_path / "out.zarr", [], {}, resume=False, overwrite=False) as stage,
    ):
        for _ in range(2):
            with journal(stage, replayed.append):
                fits.append(denoise(data, dim=dim).compute())
        assert len(replayed) == len(list(stage.folder.local.glob("*.npz"))) > 0
    xr.testing.assert_identical(*fits)


def test_second_job_on_one_output_is_refused(dhmd, start, store, tmp_path, wait_until):
    first = start(f"dhmd_dask fit {store} out.zarr")
    wait_until((tmp_path / STAGE / "job.json").exists)
    first.suspend()
    status, _, err = dhmd(f"fit {store} out.zarr --resume")
    assert (status, "another dhmd" in err) == (2, True)
    first.kill()
    first.wait()
    assert dhmd(f"fit {store} out.zarr --resume")[0] == 0
    assert "finished already" in dhmd(f"fit {store} out.zarr --resume")[1]


@pytest.mark.parametrize(("name", "room"), [("out.zarr", "5m"), ("out.nc", "7m")])
def test_full_disk_loses_nothing(store, tmp_path, assert_clean, name, room):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"]).returncode:
        pytest.skip("this machine lets no test mount a small disk")
    (tmp_path / "disk").mkdir()
    dhmd = f"{sys.executable} -m dhmd_dask denoise {store} disk/{name} --overwrite"
    script = f"""
        mount -t tmpfs -o size=16m tmpfs disk
        {dhmd} --n-components 1 --quiet
        cp -r disk/{name} before
        mount -o remount,size={room} disk
        {dhmd} --quiet || echo status $?
        diff -r before disk/{name}
        mount -o remount,size=16m disk
        {dhmd} --resume
        cp -r disk/* .
    """
    command = [*own_mounts, "sh", "-ec", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("status 1\npilot: done earlier")
    assert not computed(done.stdout)
    assert re.fullmatch(r"dhmd: .*--resume.*\n", done.stderr)
    assert_clean(tmp_path / name)
