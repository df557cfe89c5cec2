"""Draw raw and denoised BOSS spectra, from bright to faint, as docs/images/spectra.png."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from PIL import Image

FIGURE = Path(__file__).resolve().parents[2] / "docs" / "images" / "spectra.png"
BRIGHTNESS_PERCENTILES = (95, 65, 35, 5)
DETAIL = slice(5400, 5750)  # Å, around the sky line at 5577


def draw(axes: plt.Axes, raw: xr.DataArray, result: xr.Dataset) -> None:
    wavelength, denoised = raw["wavelength"], result["denoised"]
    margin = 1.96 * result["denoised_std"]
    axes.plot(wavelength, raw, color="0.7", linewidth=0.4, label="raw", zorder=0)
    axes.fill_between(
        wavelength, denoised - margin, denoised + margin, alpha=0.5, linewidth=0, label="95% band"
    )
    axes.plot(wavelength, denoised, color="navy", linewidth=0.4, label="denoised")
    # A few wild pixels would otherwise set the scale.
    low, high = np.nanpercentile(raw, [0.5, 99.8])
    axes.set_ylim(low - 0.15 * (high - low), high + 0.15 * (high - low))
    axes.margins(x=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="boss_qso.nc")
    parser.add_argument("denoised", type=Path, help="the store that `dhmd denoise` made of it")
    arguments = parser.parse_args()
    raw = xr.load_dataset(arguments.raw)["data"]
    result = xr.open_zarr(arguments.denoised)[["denoised", "denoised_std"]].load()

    faintest_first = np.argsort(raw.median("wavelength").to_numpy())
    plt.rc("font", size=8)
    figure, grid = plt.subplots(
        4, 2, figsize=(9, 6), sharex="col", width_ratios=(3, 1), layout="constrained"
    )
    for (whole, detail), percentile in zip(grid, BRIGHTNESS_PERCENTILES, strict=True):
        row = faintest_first[len(faintest_first) * percentile // 100]
        spectrum, fit = raw.isel(spectrum=row), result.isel(spectrum=row)
        draw(whole, spectrum, fit)
        draw(detail, spectrum.sel(wavelength=DETAIL), fit.sel(wavelength=DETAIL))
        title = f"{spectrum['spectrum'].item()}, {percentile}th percentile of brightness"
        whole.set_title(title, loc="left", fontsize=8)
    grid[0, 0].legend(ncols=3, loc="upper right", frameon=False)
    figure.supxlabel("wavelength (Å)")
    figure.supylabel("flux")
    figure.savefig(FIGURE, dpi=110)
    Image.open(FIGURE).convert("RGB").quantize(32).save(FIGURE, optimize=True)


if __name__ == "__main__":
    main()
