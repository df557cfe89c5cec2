import importlib.metadata
import json
import re
import subprocess
import sys
from pathlib import Path

import dask
import matplotlib.image
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.io import fits

from dhmd_dask import denoise
from dhmd_dask.cli.denoise import DATA_SIZED
from dhmd_dask.io import write_dataset
from dhmd_dask.simulate import simulate

REAL_DATA = Path(__file__).parents[3] / "shared" / "data"
MUSE_CUBE = Path(__file__).parents[2] / ".venv" / "data" / "minicube.fits"


@pytest.fixture
def truth(tmp_path):
    """Two clear components, stored with their true ivar as in.zarr."""
    truth = simulate(600, 80, strengths=(40, 20), chunks=(150, 80)).compute()
    truth["ivar"] = 1 / (truth["row_variance"] * truth["column_variance"])
    truth[["data", "ivar"]].to_zarr(
        tmp_path / "in.zarr", zarr_format=2, encoding={"data": {"chunks": (150, 80)}}
    )
    return truth


def error_over_limit(path, truth):
    error = ((xr.load_dataset(path)["denoised"] - truth["signal"]) ** 2).sum()
    return float(error) / (truth.attrs["least_error"] + truth.attrs["mean_error"])


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dhmd_dask", "denoise", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--n-components" in done.stdout
    assert not re.search(
        r"\b(numpy|dask|xarray|ssl|importlib\.metadata)$", done.stderr, re.MULTILINE
    )


def test_simulate_writes_all_but_the_signal(dhmd):
    status, out, _ = dhmd(
        "simulate a.zarr --rows 90 --columns 30 --strengths 9,4 --chunks 40,30 --seed 3"
    )
    expected = simulate(90, 30, strengths=(9, 4), seed=3).drop_vars("signal")
    assert status == 0
    assert re.match(r"write: (\d+)/\1 tasks", out)
    xr.testing.assert_allclose(xr.load_dataset("a.zarr").reset_coords(), expected, atol=1e-5)


def test_simulated_store_is_denoised_with_no_options(dhmd):
    dhmd("simulate a.zarr --rows 500 --columns 60 --strengths 30")
    assert dhmd("denoise a.zarr b.zarr --quiet") == (0, "", "")
    assert xr.load_dataset("b.zarr").sizes["mode"] == 1


def test_denoise_on_worker_processes(dhmd_process, truth, tmp_path):
    status, out, err = dhmd_process("denoise in.zarr out.zarr --var data --workers 2")
    assert (status, err) == (0, "")
    assert re.search(r"rank +2\nnoise spread .*\npredicted error .*\nsmooth along +no dim", out)
    assert re.search(r"dimension\nlikelihood +normal\nconverged +yes\npasses .*\ntime ", out)
    assert error_over_limit(tmp_path / "out.zarr", truth) < 1.3
    written = set(xr.load_dataset(tmp_path / "out.zarr"))
    assert {"scores", "components", "row_variance"} <= written
    assert not {"denoised_std", "residual", "outlier"} & written


def test_options_reach_the_fit_and_the_output(dhmd, truth):
    options = "--ivar ivar --dim feature --n-components 1 --no-center --write residual,scores"
    assert dhmd(f"denoise in.zarr out.nc {options}")[0] == 0
    result = xr.load_dataset("out.nc")
    assert result["scores"].sizes == {"feature": 80, "mode": 1}
    assert result["residual"].dims == ("sample", "feature")
    assert "denoised" not in result
    assert not result["column_mean"].any()


def test_saved_model_denoises_even_one_row(dhmd, truth):
    assert dhmd("fit in.zarr model.zarr --ivar ivar")[0] == 0
    assert dhmd("denoise in.zarr out.zarr --ivar ivar --model model.zarr")[0] == 0
    assert error_over_limit("out.zarr", truth) < 1.3

    truth[["data", "ivar"]].isel(sample=[0]).to_netcdf("one.nc")
    assert dhmd("denoise one.nc one.zarr --ivar ivar --model model.zarr")[0] == 0
    assert np.isfinite(xr.load_dataset("one.zarr")["denoised"]).all()

    status, _, err = dhmd("denoise in.zarr model.zarr --ivar ivar --model model.zarr --overwrite")
    assert status == 2
    assert "inside the input" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("denoise absent.zarr out.zarr", "does not exist"),
        ("denoise in.zarr out.zarr", "'data', 'ivar'"),
        ("denoise in.zarr out.zarr --var data --dim time", "no dimension 'time'"),
        ("denoise in.zarr out.txt --var data", ".zarr or .nc"),
        ("denoise in.zarr in.zarr --var data --overwrite", "inside the input"),
        ("denoise in.zarr out.zarr --var data --write denoized", "no variable 'denoized'"),
        ("denoise in.zarr out.zarr --var data --n-components -1", "whole number"),
        ("denoise in.zarr out.zarr --var data --model in.zarr", "not a saved model"),
        ("denoise in.zarr out.zarr --model m.zarr --seed 1", "with --model"),
        ("denoise in.zarr out.zarr --scheduler 127.0.0.1:1 --workers 2", "with --scheduler"),
        ("denoise in.zarr out.zarr --var data --ivar -1", "negative"),
        ("fit in.zarr model.nc --var data", "zarr store"),
        ("simulate out.zarr --scheduler=", "--scheduler is empty"),
        ("simulate out.zarr --wait 5", "for a running cluster"),
        ("simulate out.zarr --scheduler 127.0.0.1:1 --tls-cert absent.pem", "not a file"),
        ("simulate out.zarr --dashboard 70000", "not a port"),
        ("simulate out.zarr --row-spread -1", "row_spread"),
        ("simulate out.zarr --memory-limit lots", "--memory-limit"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(dhmd, truth, tmp_path, line, message):
    status, _, err = dhmd(line)
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["in.zarr"]


@pytest.mark.parametrize("cluster", ["", "--workers 2"])
def test_bad_input_found_by_a_worker_is_as_quiet(dhmd_process, truth, tmp_path, cluster):
    (tmp_path / "in.zarr" / "data" / "2.0").write_bytes(b"cut short")
    status, _, err = dhmd_process(f"denoise in.zarr out.zarr --var data {cluster}")
    assert (status, err.count("\n")) == (2, 1)
    assert "chunk 2.0 of in.zarr/data" in err
    assert [path.name for path in tmp_path.iterdir()] == ["in.zarr"]


@pytest.mark.skipif(not REAL_DATA.exists(), reason="the real data sets are not on this machine")
def test_land_stays_missing_in_a_published_file(dhmd):
    assert dhmd(f"denoise {REAL_DATA / 'ostia_monthly.nc'} out.nc --max-components 4")[0] == 0
    raw = xr.load_dataset(REAL_DATA / "ostia_monthly.nc").set_coords("latitude_longitude")
    raw = raw["surface_temperature"]
    denoised = xr.load_dataset("out.nc")["denoised"]
    xr.testing.assert_equal(denoised.isnull(), raw.isnull())
    assert denoised.attrs["units"] == "K"


@pytest.mark.skipif(not MUSE_CUBE.exists(), reason="no MUSE cube; run make test-extras")
def test_published_fits_cube(dhmd):
    options = "--var DATA --variance STAT --mask DQ --dim y,x --max-components 3"
    assert dhmd(f"denoise {MUSE_CUBE} out.zarr {options}")[0] == 0
    result = xr.load_dataset("out.zarr")
    data, variance = (fits.getdata(MUSE_CUBE, name) for name in ("DATA", "STAT"))
    assert np.nanmedian(abs(result["denoised"] - data) / variance**0.5) == pytest.approx(0.7, 0.1)
    assert result["z"][[0, -1]].values == pytest.approx([4749.89, 9349.89], abs=0.01)
    assert result["denoised"].attrs["units"] == fits.getval(MUSE_CUBE, "BUNIT", "DATA")


@pytest.mark.parametrize("name", ["out.zarr", "out.nc"])
def test_output_has_the_chunks_of_the_input_and_says_what_made_it(dhmd, truth, name):
    truth["data"].attrs["units"] = "Jy"
    truth[["data"]].to_zarr("tiles.zarr", zarr_format=2, encoding={"data": {"chunks": (35, 30)}})
    with dask.config.set({"dhmd.in-memory-entries": 1000}):
        assert dhmd(f"denoise tiles.zarr {name} --n-components 2")[0] == 0
    result = xr.load_dataset(name)
    assert error_over_limit(name, truth) < 1.3
    assert result["denoised"].encoding["preferred_chunks"] == {"sample": 35, "feature": 30}
    assert result["denoised"].attrs["units"] == "Jy"
    assert result.attrs["dhmd_version"] == importlib.metadata.version("dhmd-dask")
    settings = json.loads(result.attrs["dhmd_settings"])
    assert settings.items() >= {"input": "tiles.zarr", "n_components": 2, "center": True}.items()


def test_model_keeps_its_labels_in_a_new_process(dhmd, dhmd_process, truth):
    sensors = pd.MultiIndex.from_product([list("aébc"), range(20)], names=["site", "probe"])
    data = xr.Dataset({"data": truth["data"].variable})
    data = data.assign_coords(xr.Coordinates.from_pandas_multiindex(sensors, "feature"))
    days = xr.date_range("2000", periods=80, calendar="360_day", use_cftime=True)
    data = data.assign_coords(installed=("feature", days))
    write_dataset(data, "labelled.zarr")
    write_dataset(data.isel(feature=slice(None, None, -1)), "reversed.zarr")
    write_dataset(data.assign_coords(installed=("feature", days.shift(1, "D"))), "moved.zarr")
    assert dhmd("fit labelled.zarr model.zarr")[0] == 0
    assert dhmd_process("denoise labelled.zarr out.zarr --model model.zarr")[0] == 0
    xr.testing.assert_equal(
        xr.load_dataset("out.zarr")["column_mean"].coords.to_dataset(),
        data.reset_index("feature").coords.to_dataset(),
    )
    assert dhmd("denoise reversed.zarr back.zarr --model model.zarr")[0] == 0
    back = xr.load_dataset("back.zarr").isel(feature=slice(None, None, -1))
    xr.testing.assert_allclose(back, xr.load_dataset("out.zarr"))
    status, _, err = dhmd("denoise moved.zarr other.zarr --model model.zarr")
    assert status == 2
    assert "differs from the one the model was fitted on" in err


def test_demo_beats_the_baselines(dhmd_process, tmp_path):
    status, out, err = dhmd_process("demo")
    assert (status, err) == (0, "")
    plain, whitened, ours, limit = map(float, re.findall(r"^ +(\d+\.\d\d)  ", out, re.MULTILINE))
    assert plain > whitened > ours
    assert ours == pytest.approx(limit, abs=0.1)
    assert matplotlib.image.imread(tmp_path / "dhmd-demo" / "comparison.png").std() > 0.1


def test_write_offers_exactly_the_variables_of_the_size_of_the_data(truth):
    result = denoise(truth["data"])
    assert set(DATA_SIZED) == {name for name in result if result[name].dims == truth["data"].dims}
