"""What the examples share: the two noise models, simulated draws, and each method's scores."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

import dhmd_dask as dhmd
from dhmd_dask import baselines
from dhmd_dask.arrays import Array
from dhmd_dask.noise import AR, Circulant, Covariance, Diagonal
from dhmd_dask.simulate import simulate

Noise = tuple[Covariance, Covariance]
NEIGHBOURS = [1.0] + [0.1] * 5


def one_sided(n: int, d: int) -> Noise:
    return AR(0.9, n), Diagonal(np.ones(d))


def two_sided(n: int, d: int) -> Noise:
    return AR(0.9, n), Circulant(NEIGHBOURS, d)


CASES = {"One-sided: Toeplitz Ξ, Σ = I": one_sided, "Two-sided: Toeplitz Ξ, circulant Σ": two_sided}


@dataclass(frozen=True)
class Trial:
    """One matrix in data units, with its truth."""

    noise: Noise
    estimator: dhmd.published.Estimator
    data: Array
    u: Array
    """Times the amplitude."""
    v: Array

    @classmethod
    def draw(cls, noise: Noise, multiple: float, seed: int) -> Trial:
        rows, columns = noise
        drawn = simulate(
            rows.size,
            columns.size,
            strengths=[multiple],
            row_cov=rows,
            column_cov=columns,
            seed=seed,
        )
        u, v = (drawn[name].values[:, 0] for name in ("row_factors", "column_factors"))
        estimator = dhmd.published.Estimator(rows, columns, times_critical=multiple)
        return cls(noise, estimator, drawn["data"].values, u, v)

    def score(self, estimate: Array) -> Array:
        """The overlaps of the estimate's first mode with u and v, and its relative error."""
        signal = np.outer(self.u, self.v)
        left, _, right = dhmd.svd(estimate, 1)
        error = np.sum((estimate - signal) ** 2) / np.sum(signal**2)
        if not estimate.any():
            return np.array([0, 0, error])
        return np.array(
            [_overlap(left.compute(), self.u), _overlap(right.compute(), self.v), error]
        )


def _overlap(unit: Array, truth: Array) -> float:
    return float((unit.ravel() @ truth) ** 2 / (truth @ truth))


Method = Callable[[Trial], Array]


def denoised(trial: Trial) -> Array:
    rows, columns = trial.noise
    result = dhmd.denoise(trial.data, row_cov=rows, column_cov=columns, center=False)
    return np.asarray(result["denoised"].values)


def read_out(name: str) -> Method:
    def estimate(trial: Trial) -> Array:
        if not trial.estimator.recoverable:
            return np.zeros_like(trial.data)
        return np.asarray(getattr(trial.estimator.fit(trial.data, units="data"), name).estimate)

    return estimate


def whitened(trial: Trial) -> Array:
    return baselines.whitened_svd(trial.data, *trial.noise)


def parser(description: str | None, rows: int, seeds: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--rows", type=int, default=rows, help="four times the columns")
    options.add_argument("--seeds", type=int, default=seeds)
    return options


def figure_options(description: str | None, name: str, rows: int, seeds: int) -> argparse.Namespace:
    options = parser(description, rows, seeds)
    options.add_argument("--points", type=int, default=11, help="how many strengths to simulate")
    options.add_argument("--out", type=Path, default=Path(name))
    return options.parse_args()


def strength_axis(axes: Axes, ticks: list[float]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.axvline(1, color="0.75", linewidth=0.8, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
    if (place := axes.get_subplotspec()) and place.is_last_row():
        axes.set_xlabel(r"$\lambda\,/\,\lambda_c$")


def save(figure: Figure, options: argparse.Namespace) -> None:
    figure.suptitle(
        f"Lines: theory. Points: mean of {options.seeds} draws at "
        f"{options.rows} x {options.rows // 4}.",
        fontsize=10,
        color="0.35",
    )
    figure.savefig(options.out, dpi=100)
    print(f"wrote {options.out}")
