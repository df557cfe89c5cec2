"""Denoise a simulated survey, and compare the error with the usual methods and the limit."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from dhmd_dask.cli import _cluster
from dhmd_dask.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from dhmd_dask.arrays import Array

_SHAPE = (12_000, 800)
_CHUNKS = (1_500, 800)
_STRENGTHS = (40.0, 8.0, 5.0, 3.0, 2.0)
_WRITTEN = (
    *("denoised", "components", "scores", "column_mean", "row_variance", "column_variance"),
    *("strength", "explained_variance_ratio", "components_overlap", "scores_overlap"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("dhmd-demo"),
        metavar="FOLDER",
        help="where to put the two stores and the picture (default: dhmd-demo)",
    )
    _cluster.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    cluster = _cluster.Cluster.prepare(args, small=False)

    import xarray as xr
    from threadpoolctl import threadpool_limits

    from dhmd_dask import io
    from dhmd_dask._progress import show_progress
    from dhmd_dask.api.denoiser import Denoiser
    from dhmd_dask.report import save_comparison
    from dhmd_dask.simulate import simulate

    noisy, denoised = args.folder / "noisy.zarr", args.folder / "denoised.zarr"
    picture = args.folder / "comparison.png"
    if picture.exists() and not denoised.exists():
        raise InputError(f"{picture} is not from an earlier demo; choose another folder")
    for path in (noisy, denoised):
        io.check_output(path, overwrite=True)
    truth = simulate(*_SHAPE, strengths=_STRENGTHS, chunks=_CHUNKS)

    with cluster.client():
        print(f"Making {noisy}: {_SHAPE[0]} x {_SHAPE[1]}, rank {len(_STRENGTHS)}, uneven noise")
        io.write_dataset(truth[["data"]], noisy, overwrite=True, progress=show_progress)
        print(f"\nDenoising it into {denoised}, given neither the rank nor the noise")
        # The limit is for a signal with no column means.
        model = Denoiser(center=False, progress=show_progress)
        result = model.fit_denoise(noisy)[list(_WRITTEN)]
        io.write_dataset(result, denoised, overwrite=True, progress=show_progress)

    data, signal = xr.load_dataset(noisy)["data"].to_numpy(), truth["signal"].to_numpy()
    with threadpool_limits(1):  # On a busy machine, BLAS threads spend their time on each other.
        estimates = _baselines(data, signal, truth)
    found = f"dhmd\nfound rank {model.summary_['n_components']}, given nothing"
    estimates[found] = xr.load_dataset(denoised)["denoised"].to_numpy()
    limit = truth.attrs["least_error"]
    errors = {name: _error(estimate, signal) / limit for name, estimate in estimates.items()}

    print("\nSquared error, as a multiple of the least that any method can reach")
    for name, error in {**errors, "the limit": 1.0}.items():
        print(f"{error:8.2f}  {', '.join(name.splitlines())}")
    print("The limit is an average over matrices, so one draw can land a little below it.")
    save_comparison(picture, data=data, signal=signal, estimates=estimates, errors=errors)
    print(f"\nSaved {picture}")
    print(f"For a report: dhmd report {denoised} {args.folder / 'report.html'} --input {noisy}")


def _baselines(data: Array, signal: Array, truth: xr.Dataset) -> dict[str, Array]:
    from dhmd_dask.baselines import plain_svd, whitened_svd

    ranks = range(2 * len(_STRENGTHS) + 1)
    best = min(ranks, key=lambda rank: _error(plain_svd(data, rank), signal))
    whitened = whitened_svd(data, truth["row_variance"], truth["column_variance"])
    return {
        f"plain SVD\ngiven its best rank ({best})": plain_svd(data, best),
        "whitened SVD\ngiven the true noise": whitened,
    }


def _error(estimate: Array, signal: Array) -> float:
    return float(((estimate - signal) ** 2).sum(dtype=float))
