"""Stack a folder of one-spectrum FITS files, as SDSS and LAMOST publish them, into a zarr store.

    python examples/stack_spectra.py spectra/ stack.zarr
    dhmd denoise stack.zarr denoised.zarr --var flux --ivar ivar

Both surveys sample log10(wavelength) in steps of 1e-4, so spectra line up by a whole number of
pixels. Nothing is interpolated, which would correlate the noise.
"""

import argparse
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from astropy.io import fits
from numpy.typing import NDArray

STEP = 1e-4
FIRST, LAST = 35500, 40200  # In steps: 3548 to 10471 Angstrom, which covers both surveys.
SPECTRA_IN_A_CHUNK = 1000


def read_spectrum(path: Path) -> list[NDArray[np.float64]]:
    """log10(wavelength), flux, and ivar, which is 0 where every exposure flagged the pixel."""
    with fits.open(path, memmap=False) as extensions:
        if extensions[0].data is not None:  # LAMOST's older releases: an image of five rows.
            flux, ivar, wavelength, flags = extensions[0].data[:4]
            logs = np.log10(wavelength, dtype=float)
        else:
            table = extensions[1].data
            flux, ivar = table["flux"], table["ivar"]
            if "loglam" in map(str.lower, table.names):  # SDSS: a row for each pixel.
                logs, flags = table["loglam"], table["and_mask"]
            else:  # LAMOST: one row of vectors.
                logs, flags = np.log10(table["wavelength"], dtype=float), table["andmask"]
    return [np.ravel(column).astype(float) for column in (logs, flux, np.where(flags, 0, ivar))]


def read_chunk(paths: NDArray[np.object_]) -> NDArray[np.float32]:
    """Flux and ivar on the common grid. Pixels that a spectrum lacks have ivar 0."""
    chunk = np.zeros((2, len(paths), LAST - FIRST + 1), np.float32)
    for row, path in enumerate(paths):
        logs, flux, ivar = read_spectrum(path)
        exact = logs / STEP - FIRST
        pixels = np.rint(exact).astype(int)
        if abs(exact - pixels).max() > 0.1 or pixels.min() < 0 or pixels.max() > LAST - FIRST:
            raise ValueError(f"{path} is off the common grid; change STEP, FIRST and LAST")
        chunk[:, row, pixels] = flux, ivar
    return chunk


def stack(paths: list[Path]) -> xr.Dataset:
    wavelength = 10 ** (STEP * np.arange(FIRST, LAST + 1))
    files = da.from_array(np.array(paths), chunks=SPECTRA_IN_A_CHUNK)
    flux, ivar = files.map_blocks(
        read_chunk,
        new_axis=[0, 2],
        chunks=(2, *files.chunks, wavelength.size),
        meta=np.empty((0, 0, 0), np.float32),
    )
    dims = "spectrum", "wavelength"
    coords = {
        "spectrum": [path.name for path in paths],
        "wavelength": ("wavelength", wavelength, {"units": "Angstrom"}),
    }
    return xr.Dataset({"flux": (dims, flux), "ivar": (dims, ivar)}, coords)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="searched at any depth for .fits and .fits.gz")
    parser.add_argument("output", help="a new zarr store")
    args = parser.parse_args()
    paths = sorted([*args.folder.rglob("*.fits"), *args.folder.rglob("*.fits.gz")])
    if not paths:
        parser.error(f"{args.folder} holds no FITS files")
    # dhmd refuses a store with this mark, so a stack that was cut short is never denoised.
    stack(paths).assign_attrs(dhmd_status="unfinished").to_zarr(args.output, zarr_format=2)
    xr.Dataset(attrs={"dhmd_status": "stacked"}).to_zarr(args.output, mode="a")


if __name__ == "__main__":
    main()
