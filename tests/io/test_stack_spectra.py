import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from dhmd_dask.errors import InputError
from dhmd_dask.io import open_survey

SCRIPT = str(Path(__file__).parents[2] / "examples" / "stack_spectra.py")
FLUX = np.arange(1, 51, dtype="f4")
IVAR, FLAGS = 1 / FLUX, (FLUX == 7).astype("i4")


def logs(start):
    return (start + 1e-4 * np.arange(50)).astype("f4")


def write_sdss(path, start):
    Table({"flux": FLUX, "loglam": logs(start), "ivar": IVAR, "and_mask": FLAGS}).write(path)


def stack(folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [SCRIPT, str(folder), str(folder / "stack.zarr")])
    runpy.run_path(SCRIPT, run_name="__main__")


def test_spectra_of_each_layout_line_up(tmp_path, monkeypatch):
    write_sdss(tmp_path / "a.fits", 3.5801)
    rows = np.array([FLUX, IVAR, 10 ** logs(3.5682), FLAGS, FLAGS], "f4")
    fits.writeto(tmp_path / "b.fits.gz", rows)
    vectors = {"FLUX": [FLUX], "IVAR": [IVAR], "WAVELENGTH": [10 ** logs(3.6)], "ANDMASK": [FLAGS]}
    Table(vectors).write(tmp_path / "c.fits")
    stack(tmp_path, monkeypatch)

    survey = open_survey(tmp_path / "stack.zarr", var="flux", ivar="ivar")
    assert list(survey.layout.coords["spectrum"]) == ["a.fits", "b.fits.gz", "c.fits"]
    wavelength = survey.layout.coords["wavelength"].values
    for flux, ivar, start in zip(
        survey.values[:, :], survey.ivar[:, :], [3.5801, 3.5682, 3.6], strict=True
    ):
        assert_array_equal(flux[ivar > 0], FLUX[FLAGS == 0])
        assert_array_equal(ivar[ivar > 0], IVAR[FLAGS == 0])
        assert_allclose(wavelength[ivar > 0], 10 ** logs(start)[FLAGS == 0], rtol=2e-6)


def test_spectrum_off_the_grid_leaves_no_usable_stack(tmp_path, monkeypatch):
    write_sdss(tmp_path / "a.fits", 3.58005)
    with pytest.raises(ValueError, match=r"a\.fits is off"):
        stack(tmp_path, monkeypatch)
    with pytest.raises(InputError, match="never finished"):
        open_survey(tmp_path / "stack.zarr", var="flux")
