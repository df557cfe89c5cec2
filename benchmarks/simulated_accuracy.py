"""Error against the limit, false alarms, and the coverage of error bars, on simulated data."""

import numpy as np

import dhmd_dask as dhmd
from dhmd_dask.baselines import whitened_svd
from dhmd_dask.simulate import simulate

COVERAGE = {
    "strong": (4000, 600, (300, 100, 30), 0),
    "weak": (4000, 600, (4, 3, 2.5, 2), 0),
    "slowly decaying": (2000, 300, 40 / np.arange(1, 61), 0),
    "30% missing": (2000, 300, (30, 10, 5), 0.3),
    "25 columns": (4000, 25, (30, 15, 8), 0),
}


def errors_over_limit(strengths: tuple[float, ...], seed: int) -> list[float]:
    truth = simulate(4000, 600, strengths=strengths, seed=seed).compute()
    data, signal = truth["data"].values, truth["signal"].values
    estimates = (
        dhmd.denoise(data, center=False)["denoised"].values,
        whitened_svd(data, truth["row_variance"].values, truth["column_variance"].values),
    )
    return [np.sum((estimate - signal) ** 2) / truth.least_error for estimate in estimates]


def coverage(n: int, d: int, strengths: tuple[float, ...], gaps: float, seed: int) -> float:
    truth = simulate(n, d, strengths=strengths, seed=seed).compute()
    hidden = np.random.default_rng(seed).random((n, d)) < gaps
    result = dhmd.denoise(truth["data"].where(~hidden))
    return float((abs(result["denoised"] - truth["signal"]) < 1.96 * result["denoised_std"]).mean())


def main() -> None:
    for strengths in (4, 3, 2.5, 2), (20, 8, 5, 3, 2), (3000, 300, 30, 5, 3):
        ours, whitened = np.mean([errors_over_limit(strengths, seed) for seed in range(5)], 0)
        print(f"{strengths}: dhmd {ours:.2f}, whitening {whitened:.2f} times the limit")
    noise = (simulate(4000, 600, strengths=(), seed=seed)["data"] for seed in range(100))
    print(
        "pure noise: rank 0 in",
        sum(not dhmd.Denoiser(center=False).fit(x).n_components_ for x in noise),
    )
    for name, case in COVERAGE.items():
        share = np.mean([coverage(*case, seed) for seed in range(3)])
        print(f"{name}: 95% intervals cover {share:.3f}")


if __name__ == "__main__":
    main()
