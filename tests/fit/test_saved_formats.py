"""A model of each format still opens, and gives the results that it gave when it was saved."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dhmd_dask as dhmd

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", ["model-format-1", "model-format-1-covariance"])
def test_a_stored_model_gives_its_stored_results(tmp_path, name):
    shutil.unpack_archive(FIXTURES / f"{name}.tar.gz", tmp_path, filter="data")
    stored = np.load(tmp_path / "results.npz")
    noise = {"ivar": stored["ivar"]} if "ivar" in stored else {}
    result = dhmd.Denoiser.load(tmp_path / "model.zarr").denoise(stored["data"], **noise)
    assert result.attrs["n_components"] == 2
    np.testing.assert_allclose(result["components"], stored["components"])
    for variable in ("denoised", "denoised_std", "scores"):
        np.testing.assert_allclose(result[variable], stored[variable], atol=0.01)
