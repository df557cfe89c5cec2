import shutil

import numpy as np
import pytest
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask.simulate import simulate

QUIET_CHROMIUM = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="session")
def survey():
    """Spectra of rank 2, with gaps and true errors."""
    truth = simulate(240, 60, strengths=(30, 10), row_spread=0.5, column_spread=0.5).compute()
    gaps = np.random.default_rng(0).random(truth["data"].shape) < 0.1
    return xr.Dataset(
        {
            "flux": truth["data"].where(~gaps).assign_attrs(units="Jy"),
            "ivar": ~gaps / (truth["row_variance"] * truth["column_variance"]),
        },
        {"feature": ("feature", np.linspace(400, 700, 60), {"units": "nm"})},
    ).rename(sample="star", feature="wavelength")


@pytest.fixture(scope="session")
def fitted(survey):
    model = dhmd.Denoiser()
    return model, model.fit_denoise(survey["flux"]).compute()


@pytest.fixture
def model(fitted):
    return fitted[0]


@pytest.fixture
def result(fitted):
    return fitted[1]


@pytest.fixture
def page():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("no chromium on the path; run make test-extras")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM.split())
        yield browser.new_page()
        browser.close()
