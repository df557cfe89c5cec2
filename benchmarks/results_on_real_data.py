"""Check gap filling, the outlier score and area-weighted modes on real data.

Exits with 1 if a check fails. The comparison of modes needs xeofs.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.stats
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask.validation._rivals import interpolation

Checks = Iterator[tuple[str, bool]]


def sensors(folder: Path, seeds: list[int]) -> Checks:
    data = xr.load_dataset(folder / "campfire_pm25.nc")["data"]
    for hide, allowed in (scattered, 1.1), (outages, 1.0):
        for seed in seeds:
            hidden = hide(data.shape, np.random.default_rng(seed))
            yield from filling(f"PM2.5, {hide.__name__}", data, hidden, allowed, bounds=(0, None))


def clouds(folder: Path, seeds: list[int]) -> Checks:
    for seed in seeds:
        data = sea_temperature(folder)
        field = np.random.default_rng(seed).standard_normal(data.shape)
        field = scipy.ndimage.gaussian_filter(field, (0, 3, 8))
        yield from filling("OSTIA, clouds", data, field > np.quantile(field, 0.8), None)


def spectra(folder: Path, seeds: list[int]) -> Checks:
    """Two troughs and two lines in each trial, in any spectrum and at any place with data."""
    quasars = xr.load_dataset(folder / "boss_qso_rest.nc")
    ivar, wavelength = quasars["ivar"].values, quasars["rest_wavelength"].values
    for seed in seeds:
        rng, flux = np.random.default_rng(seed), quasars["data"].values.copy()
        plants = []
        for index, plant in zip(rng.permutation(len(flux)), [trough, line] * 2, strict=False):
            covered = scipy.ndimage.uniform_filter1d(1.0 * (ivar[index] > 0), 301, mode="constant")
            offset = wavelength - (centre := rng.choice(wavelength[covered > 0.9]))
            change = np.nanmedian(flux[index, abs(offset) < 60]) * plant(offset)
            flux[index] += change
            ratio = np.sqrt(ivar[index] @ change**2)
            plants.append((index, f"{plant.__name__} at {centre:.0f} Å, total S/N {ratio:.1f}"))
        score = dhmd.denoise(flux, ivar=ivar, normalize=True)["outlier_score"].values
        ranks = scipy.stats.rankdata(-score, "max")
        for index, name in plants:
            yield (
                f"{name}: rank {ranks[index]:.0f} of {len(flux)}",
                ranks[index] <= 0.15 * len(flux),
            )


def modes(folder: Path, seeds: list[int]) -> Checks:
    from xeofs.single import EOF

    data, leading = sea_temperature(folder), 7
    theirs = EOF(leading, use_coslat=True, solver="full").fit(data, "time").components()
    ours = dhmd.denoise(data, dim="time", use_coslat=True)["components"].isel(mode=slice(leading))
    ours, space = ours * np.sqrt(np.cos(np.deg2rad(data["latitude"]))), data.dims[1:]
    overlap = (ours * theirs).sum(space) ** 2 / (ours**2).sum(space) / (theirs**2).sum(space)
    yield f"OSTIA, squared overlaps with xeofs: {overlap.values.round(4)}", overlap.min() > 0.99


def filling(
    name: str, data: xr.DataArray, hidden: np.ndarray, allowed: float | None, **options
) -> Checks:
    """`allowed` is the most error, over that of linear interpolation in time."""
    shown = data.where(~hidden)
    hidden = hidden & (data.notnull() & shown.notnull().any("time")).values
    result = dhmd.denoise(shown, dim="time", **options)[["filled", "predictive_std"]].compute()
    miss, linear = (
        (estimate - data.values)[hidden]
        for estimate in (result["filled"].values, interpolation(shown.values, 0))
    )
    ours, theirs = np.sqrt(np.mean(miss**2)), np.sqrt(np.mean(linear**2))
    covered = np.mean(abs(miss) <= 1.96 * result["predictive_std"].values[hidden])
    text = f"{name}: error {ours:.4g}, {ours / theirs:.3f} of interpolation's; covers {covered:.1%}"
    yield text, 0.9 <= covered <= 0.98 and (allowed is None or ours < allowed * theirs)


def sea_temperature(folder: Path) -> xr.DataArray:
    return xr.load_dataset(folder / "ostia_monthly.nc")["surface_temperature"]


def scattered(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    return rng.random(shape) < 0.1


def outages(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """24 steps in each series."""
    since = np.arange(shape[0])[:, None] - rng.integers(shape[0] - 24, size=shape[1])
    return (since >= 0) & (since < 24)


def trough(offset: np.ndarray) -> np.ndarray:
    return -0.8 * (abs(offset) < 27)


def line(offset: np.ndarray) -> np.ndarray:
    return 3 * np.exp(-0.5 * (offset / 6) ** 2)


def main() -> int:
    checks = {check.__name__: check for check in (sensors, clouds, spectra, modes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of the three NetCDF files")
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args, failures = parser.parse_args(), 0
    for name in args.only:
        for text, holds in checks[name](args.folder, args.seeds):
            print("ok  " if holds else "FAIL", text, flush=True)
            failures += not holds
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
