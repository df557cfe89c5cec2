"""The options of smooth priors and local signal, and what they add to an output."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from dhmd_dask import io
from dhmd_dask.cli import _cluster

COMMANDS = ["denoise in.nc out.nc", "fit in.nc model.zarr", "validate in.nc"]
STREAK = np.abs(np.subtract.outer(np.arange(200), np.arange(60)) - 100) < 2


@pytest.fixture(autouse=True)
def field(tmp_path):
    """One wave along both dimensions, and a streak that is no part of it."""
    values = 3 * np.outer(np.sin(np.arange(200) / 9), np.cos(np.arange(60) / 7))
    values += np.random.default_rng(0).standard_normal(values.shape)
    values += 5 * STREAK
    field = xr.DataArray(values, dims=("time", "x"), name="v")
    field.to_netcdf(tmp_path / "in.nc")
    return field


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--no-smooth --smooth x", "--smooth: not allowed with argument --no-smooth"),
        ("--smooth x --no-smooth", "--no-smooth: not allowed with argument --smooth"),
        ("--smooth x --smooth tiem", "'tiem'; the dimensions are ['time', 'x']"),
    ],
)
def test_bad_flags_are_refused_before_any_worker_starts(dhmd, monkeypatch, command, flags, message):
    monkeypatch.setattr(_cluster.Cluster, "client", lambda _: pytest.fail("a cluster started"))
    status, out, err = dhmd(f"{command} {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert [path.name for path in Path().iterdir()] == ["in.nc"]


@pytest.mark.parametrize(
    "arguments",
    [
        "in.nc out.nc --write low_rank local",
        "in.nc out.nc --write low_rank,local",
        "--write low_rank local in.nc out.nc",
    ],
)
def test_the_two_parts_can_be_written(dhmd, arguments):
    assert dhmd(f"denoise {arguments}")[0] == dhmd("denoise in.nc whole.zarr")[0] == 0
    parts, whole = xr.load_dataset("out.nc"), xr.load_dataset("whole.zarr")
    assert set(parts) ^ set(whole) == {"low_rank", "local", "denoised"}
    xr.testing.assert_allclose(parts["low_rank"] + parts["local"], whole["denoised"])
    modes = xr.dot(parts["scores"], parts["components"], dim="mode") + parts["column_mean"]
    xr.testing.assert_allclose(parts["low_rank"], modes)
    assert parts["local"].values[STREAK].mean() > 1


def test_no_local_leaves_the_low_rank_part(dhmd):
    assert dhmd("denoise in.nc out.nc --no-local --write all")[0] == 0
    result = xr.load_dataset("out.nc")
    xr.testing.assert_equal(result["denoised"], result["low_rank"])
    assert not result["local"].any()


@pytest.mark.parametrize("command", COMMANDS[:2])
@pytest.mark.parametrize(
    ("flags", "dims"),
    [("", "time, x"), ("--smooth x", "x"), ("--smooth x,time", "time, x"), ("--no-smooth", "")],
)
def test_the_summary_shows_the_smooth_dimensions(dhmd, command, flags, dims):
    line = f"{command} {flags} --resume --summary-json"
    assert f"smooth along     {dims or 'no dimension'}\n" in dhmd(f"{line} first.json")[1]
    for text in Path("first.json").read_text(), dhmd(f"{line} -")[1]:
        assert json.loads(text)["smooth_dims"] == dims


def test_a_name_cannot_steer_the_terminal(dhmd, field):
    field.rename(x="x\x1b[2J\n").to_zarr("in.zarr", zarr_format=2)
    assert "smooth along     time, x\\x1b[2J\\n\n" in dhmd("denoise in.zarr out.zarr")[1]


@pytest.mark.parametrize(
    ("first", "second", "setting"),
    [
        ("", "--no-local", "local"),
        ("", "--no-smooth", "smooth"),
        ("--smooth x", "--smooth time", "smooth"),
        ("--smooth x", "", "smooth"),
        ("--bounds 0,", "--bounds 1,", "bounds"),
    ],
)
def test_resume_needs_the_same_options(dhmd, monkeypatch, first, second, setting):
    def fail(*args, **kwargs):
        raise OSError("no space")

    line = "denoise in.nc out.zarr --resume"
    with monkeypatch.context() as patch:
        patch.setattr(io, "write_dataset", fail)
        assert dhmd(f"{line} {first}")[0] == 1
    status, _, err = dhmd(f"{line} {second}")
    assert (status, f"the setting {setting} has changed" in err) == (2, True)
    status, out, _ = dhmd(f"{line} {first}")
    assert (status, "done earlier" in out) == (0, True)
    assert dhmd(f"{line} {second}")[0] == 2
