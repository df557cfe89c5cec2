"""The same results from the command line."""

import numpy as np
import pytest
import xarray as xr

import dhmd_dask


@pytest.fixture
def readings(network, tmp_path):
    data = network(150, 30)
    data = data.where(np.random.default_rng(0).random(data.shape) > 0.1)
    data[:20, 0] = np.nan
    cell = ("sensor", np.linspace(1, 3, 30))
    xr.Dataset({"pm": data, "cell": cell}).to_netcdf(tmp_path / "in.nc")
    return data


def test_only_what_is_asked_for_is_written(dhmd, readings):
    assert (
        dhmd("denoise in.nc plain.zarr")[0]
        == dhmd("denoise in.nc list.nc --write catalogue")[0]
        == 0
    )
    plain, listed = xr.load_dataset("plain.zarr"), xr.load_dataset("list.nc")
    assert set(plain) - set(listed) == {"denoised"}
    assert set(listed) - set(plain) == {"n_observed", "chi2", "outlier_score"}
    assert not any(variable.shape == readings.shape for variable in listed.values())


def test_options_reach_the_result_and_the_saved_model(dhmd, readings):
    flags = "--normalize --area cell --bounds 0, --max-extrapolation 3"
    assert dhmd(f"denoise in.nc out.zarr --write all {flags}")[0] == 0
    expected = dhmd_dask.denoise(
        readings, normalize=True, area=np.linspace(1, 3, 30), bounds=(0, None), max_extrapolation=3
    )
    xr.testing.assert_allclose(xr.load_dataset("out.zarr"), expected.compute())
    assert dhmd(f"fit in.nc model.zarr {flags}")[0] == 0
    assert dhmd("denoise in.nc new.zarr --model model.zarr --write filled,was_missing")[0] == 0
    new = xr.load_dataset("new.zarr")
    assert new["filled"].where(new["was_missing"]).min() == 0
    assert new["filled"].isnull().sum() == expected["filled"].isnull().sum() >= 17


def test_validate_prints_the_report(dhmd, readings):
    status, out, _ = dhmd("validate in.nc --max-components 3")
    report = dhmd_dask.validate(readings, max_components=3)
    printed = [float(line.split()[1]) for line in out.splitlines() if line.startswith("filled")]
    assert status == 0
    np.testing.assert_allclose(printed, report["rms_error"].sel(estimator="filled"), rtol=1e-3)


@pytest.mark.parametrize("source", ["held", "held.npy"])
def test_validate_hides_what_a_variable_or_a_file_marks(dhmd, readings, source):
    hide = np.zeros(readings.shape, bool)
    hide[30:120:7, ::2] = True
    np.save("held.npy", hide)
    named = {"held": readings.copy(data=3 * hide).T} if source == "held" else {}
    xr.Dataset({"pm": readings, **named}).to_netcdf("both.nc")
    status, out, _ = dhmd(f"validate both.nc --hide {source} --max-components 1")
    assert status == 0
    assert out.startswith(f"{readings.notnull().values[hide].sum()} readings hidden")


@pytest.mark.parametrize("flag", ["--bounds 0", "--bounds 2,1", "--use-coslat", "--area nothing"])
def test_bad_options_are_refused_in_one_line(dhmd, readings, flag):
    status, _, error = dhmd(f"denoise in.nc out.zarr {flag}")
    assert (status, error.count("\n")) == (2, 1)
