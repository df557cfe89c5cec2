"""A model of each format still opens, and gives the results that it gave when it was saved.

Each fixture holds a model of simulated data, and new samples with the results of its own release.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import dhmd_dask as dhmd

FIXTURES = Path(__file__).parents[1] / "fixtures"
COUNTS = ["model-format-1-counts", "model-format-1-counts-wide"]


@pytest.fixture
def unpack(tmp_path):
    def unpack(name):
        shutil.unpack_archive(FIXTURES / f"{name}.tar.gz", tmp_path, filter="data")
        return dhmd.Denoiser.load(tmp_path / "model.zarr"), dict(np.load(tmp_path / "results.npz"))

    return unpack


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def shift_in_deviations(result, stored):
    return rms((result["denoised"].values - stored["denoised"]) / stored["denoised_std"])


def schema(path):
    stored = xr.open_zarr(path, consolidated=False)
    keys = {name: set(v) if isinstance(v, dict) else None for name, v in stored.attrs.items()}
    return {name: variable.dims for name, variable in stored.variables.items()}, keys


@pytest.mark.parametrize(
    "name", ["model-format-1", "model-format-1-covariance", "model-format-1-wide", "model-format-2"]
)
def test_a_stored_model_gives_its_stored_results(unpack, name):
    model, stored = unpack(name)
    noise = {"ivar": stored["ivar"]} if "ivar" in stored else {}
    result = model.denoise(stored["data"], **noise)
    assert result.attrs["n_components"] == 2
    np.testing.assert_allclose(result["components"], stored["components"])
    for variable in ("denoised", "denoised_std", "scores"):
        np.testing.assert_allclose(result[variable], stored[variable], atol=0.01)


def test_format_1_with_gaps_and_outliers_is_far_inside_its_error_bars(unpack):
    """Rows with gaps are solved by iteration, where the release of format 1 solved them exactly."""
    model, stored = unpack("model-format-1-gaps")
    result = model.denoise(stored["data"]).compute()
    assert result["outlier"].any()
    np.testing.assert_array_equal(result["outlier"], stored["data"] > 30)
    assert shift_in_deviations(result, stored) < 0.05
    assert rms(result["denoised_std"] / stored["denoised_std"] - 1) < 0.05


@pytest.mark.parametrize("name", COUNTS)
def test_format_1_of_counts_is_near_its_stored_results_and_as_good(unpack, name):
    model, stored = unpack(name)
    result = model.denoise(stored["data"]).compute()
    assert shift_in_deviations(result, stored) < 0.05
    assert np.median(result["denoised_std"] / stored["denoised_std"]) == pytest.approx(1, abs=0.02)
    errors = [rms(r["denoised"] - stored["signal"]) for r in (result, stored)]
    assert errors[0] < 1.02 * errors[1]
    np.testing.assert_allclose(model.inverse_transform(result["scores"]), result["denoised"])


@pytest.mark.parametrize("name", ["model-format-1-wide", "model-format-1-gaps", *COUNTS])
def test_format_1_loads_whole_and_saves_as_format_2(unpack, tmp_path, name):
    model, stored = unpack(name)
    likelihood = "poisson" if name in COUNTS else "normal"
    summary = json.loads(stored["summary"].item()) | {"likelihood": likelihood, "smooth_dims": ""}
    assert model.summary_ == pytest.approx(summary)
    assert model.shape_ == tuple(stored["shape"])
    assert model.noise_spectra_[0].mean() == pytest.approx(1)
    model.save(path := tmp_path / "again.zarr")
    assert zarr.open_group(path).attrs["dhmd_model_format"] == 2
    again = dhmd.Denoiser.load(path).denoise(stored["data"])
    xr.testing.assert_identical(again.compute(), model.denoise(stored["data"]).compute())


def test_a_new_model_has_the_names_of_the_fixture_and_of_the_manual(unpack, plant, tmp_path):
    unpack("model-format-2")
    model = dhmd.Denoiser().fit(plant(150, 30).data, column_cov=dhmd.noise.AR([0.1], 30))
    model.save(tmp_path / "new.zarr")
    variables, attrs = schema(tmp_path / "new.zarr")
    assert (variables, attrs) == schema(tmp_path / "model.zarr")
    names = {name.removeprefix("model.") for name in variables if name.count(".") == 1}
    names |= {name for name in attrs if not name.startswith("dhmd_")}
    manual = (FIXTURES.parents[1] / "docs/inputs.md").read_text(encoding="utf-8")
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_a_model_that_lacks_a_part_is_refused(unpack, tmp_path):
    unpack("model-format-2")
    shutil.rmtree(tmp_path / "model.zarr/model.loadings")
    with pytest.raises(dhmd.InputError, match=r"corrupt.*loadings"):
        dhmd.Denoiser.load(tmp_path / "model.zarr")


@pytest.mark.parametrize("shape", [(300, 60), (60, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "kind", ["counts", "normalize", "gaps", "found correlation", "row_cov", "float32", "options"]
)
def test_saving_loses_nothing(plant, tmp_path, shape, kind):
    case = plant(*shape)
    data, rng, options, inputs = case.data + 10, np.random.default_rng(1), {}, {}
    if kind == "counts":
        rates = rng.gamma(1, 1, (shape[0], 2)) @ rng.gamma(1, 1, (2, shape[1]))
        data, options = 2.5 * rng.poisson(rates), {"likelihood": "poisson"}
    elif kind == "normalize":
        options = {"normalize": True}
    elif kind == "gaps":
        data[rng.random(shape) < 0.005] += 100
        data[rng.random(shape) < 0.2] = data[:, 3] = np.nan
    elif kind == "found correlation":
        white = rng.standard_normal((shape[0], shape[1] + 1))
        data = case.signal + case.sigma * (white[:, 1:] + 0.6 * white[:, :-1])
    elif kind == "row_cov":
        inputs = {"row_cov": dhmd.noise.AR([0.2], shape[0])}
    elif kind == "float32":
        data = data.astype("float32")
    else:
        options = {"n_components": 1, "outliers": False, "bounds": (9, None), "random_state": 3}
    model = dhmd.Denoiser(**options).fit(data, **inputs)
    model.save(tmp_path / "model.zarr")
    loaded = dhmd.Denoiser.load(tmp_path / "model.zarr")

    for noise in (inputs, {"sigma": case.sigma}):
        xr.testing.assert_identical(*(m.denoise(data, **noise).compute() for m in (loaded, model)))
    xr.testing.assert_identical(loaded.features_, model.features_)
    assert (repr(loaded), loaded.shape_) == (repr(model), model.shape_)
    assert loaded.summary_ == model.summary_
    for ours, theirs in zip(loaded.noise_spectra_, model.noise_spectra_, strict=True):
        np.testing.assert_array_equal(ours.values, theirs.values)
        np.testing.assert_allclose(ours.weights, theirs.weights, rtol=1e-12)
