"""A job deletes only what it wrote, keeps its work through an outage, and notices changed input."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io import job, write_dataset

MATRIX = np.random.default_rng(0).normal(size=(30, 8))
RESULT = xr.Dataset({"denoised": (("t", "w"), MATRIX)})
STAGE = Path("out.zarr.dhmd-unfinished")


@pytest.fixture(autouse=True)
def matrix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", MATRIX)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def add_file(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text('{"mine": 1}')


@pytest.mark.parametrize(
    ("options", "add"),
    [
        ("out.nc", lambda: RESULT.to_netcdf("out.nc", mode="a", group="analysis")),
        ("out.nc", lambda: xr.Dataset().to_netcdf("out.nc", mode="a", group="empty")),
        ("out.zarr", lambda: add_file("out.zarr/denoised/notes.txt")),
        ("out.zarr", lambda: add_file("out.zarr/denoised/old/0.0")),
        ("out.zarr", lambda: add_file("out.zarr/denoised/2024")),
        ("out.zarr", lambda: add_file("out.zarr/denoised/0.1")),
        ("out.zarr", lambda: add_file(STAGE)),
        *(("out.zarr", lambda n=n: add_file(STAGE / n)) for n in ("thesis", "new/a", "job.json")),
        ("out.zarr --summary-json mine.json", lambda: add_file("mine.json")),
    ],
)
def test_what_the_user_added_is_kept(dhmd, options, add):
    write_dataset(RESULT, options.split()[0])
    add()
    before = contents()
    status, _, err = dhmd(f"denoise in.npy {options} --overwrite")
    assert (status, err.count("\n"), contents()) == (2, 1, before)


def test_empty_file_may_take_the_summary_and_rank_zero_goes_to_netcdf(dhmd):
    Path("log").touch()
    assert (
        dhmd("denoise in.npy out.nc --max-components 1 --n-components 0 --summary-json log")[0] == 0
    )
    assert '"n_components": 0' in Path("log").read_text()
    assert xr.load_dataset("out.nc")["scores"].shape == (30, 0)


def test_brackets_in_a_key_are_no_pattern(s3):
    s3.mkdir("brackets")
    write_dataset(RESULT, "s3://brackets/fluxO.zarr")
    before = s3.find("brackets/fluxO.zarr")
    for name in ("flux[OI].zarr", "flux[OI].nc"):
        for sign in (1, -1):
            write_dataset(sign * RESULT.chunk(10), f"s3://brackets/{name}", overwrite=True)
    assert s3.find("brackets/fluxO.zarr") == before
    assert len(s3.ls("brackets")) == 3
    xr.testing.assert_equal(xr.load_dataset("s3://brackets/flux[OI].zarr", engine="zarr"), -RESULT)


def test_input_rewritten_during_a_job_gives_no_output():
    def run():
        with job("out.zarr", ["in.npy"], {}, resume=False, overwrite=False):
            np.save("in.npy", MATRIX[1:])
            write_dataset(RESULT, "out.zarr")

    with pytest.raises(InputError, match=r"in\.npy was changed"):
        run()
    assert list(Path().iterdir()) == [Path("in.npy")]


def test_resume_tells_inputs_of_one_size_and_time_apart(dhmd, web):
    np.save("other.npy", -MATRIX)
    os.utime("in.npy", (0, 0)), os.utime("other.npy", (0, 0))
    for root in (".", web.url):
        assert dhmd(f"denoise {root}/in.npy out.zarr --overwrite")[0] == 0
        assert "finished already" in dhmd(f"denoise {root}/in.npy out.zarr --resume")[1]
        assert dhmd(f"denoise {root}/other.npy out.zarr --resume")[0] == 2
    assert "finished already" in dhmd(f"denoise {web.url}/in.npy?sig=new out.zarr --resume")[1]
    np.save("in.npy", 2 * MATRIX)
    assert dhmd(f"denoise {web.url}/in.npy out.zarr --resume")[0] == 2


@pytest.mark.parametrize(("status", "cluster"), [(503, "--workers 2"), (403, "")])
def test_outage_costs_no_passes_and_shows_no_signature(dhmd, dhmd_process, web, status, cluster):
    web.failure = lambda request: status if any(STAGE.glob("*.npz")) else None
    line = f"denoise {web.url}/in.npy?sig=hush out.zarr --resume"
    code, out, err = dhmd_process(f"{line} {cluster}")
    assert (code, err.count("\n"), "hush" in out + err) == (1, 1, False), err
    assert f"HTTP {status}" in err
    web.failure = lambda request: None
    code, out, _ = dhmd(line)
    assert (code, "done earlier" in out) == (0, True)


def test_demo_keeps_a_picture_that_is_not_its_own(dhmd):
    add_file("mine/comparison.png")
    before = contents()
    status, _, err = dhmd("demo mine")
    assert (status, "comparison.png" in err, contents()) == (2, True, before)


def test_traceback_shows_no_credentials(dhmd, monkeypatch):
    url = "https://me:hush@example.org/a.nc?sig=hush"

    def fail(args):
        raise RuntimeError(url)

    monkeypatch.setattr("dhmd_dask.cli.denoise.run", fail)
    status, _, err = dhmd("denoise in.npy out.zarr")
    assert (status, "hush" in err) == (1, False)
    assert "RuntimeError: https://example.org/a.nc" in err


def test_summary_goes_to_standard_output_or_to_a_pipe(dhmd):
    status, out, _ = dhmd("denoise in.npy out.zarr --summary-json /dev/stdout")
    assert (status, json.loads(out)["command"]) == (0, "denoise")
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe:
        with os.fdopen(writing, "w"):
            assert dhmd(f"fit in.npy model.zarr --summary-json /dev/fd/{writing}")[0] == 0
        assert json.load(pipe)["command"] == "fit"
