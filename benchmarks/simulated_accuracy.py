"""Error against the limit, false alarms, and the coverage of error bars, on simulated data."""

import numpy as np
import scipy.fft

import dhmd_dask as dhmd
from dhmd_dask.baselines import whitened_svd
from dhmd_dask.simulate import simulate
from dhmd_dask.theory import critical_strength, stationary_limit

COVERAGE = {
    "strong": (4000, 600, (300, 100, 30), 0),
    "weak": (4000, 600, (4, 3, 2.5, 2), 0),
    "slowly decaying": (2000, 300, 40 / np.arange(1, 61), 0),
    "30% missing": (2000, 300, (30, 10, 5), 0.3),
    "25 columns": (4000, 25, (30, 15, 8), 0),
}
SPECTRA = {
    "white": lambda f: np.ones_like(f),
    "smooth": lambda f: np.exp(-((f / 0.05) ** 2)),
    "rough": lambda f: 1 / (1 + (f / 0.02) ** 2),
    "periodic": lambda f: np.exp(-(((f - 0.3) / 0.01) ** 2)),
}
"""The power at each frequency, where Nyquist's is 1."""
PRIORS = [
    ("smooth", "smooth"),
    ("smooth", "white"),
    ("white", "smooth"),
    ("rough", "rough"),
    ("periodic", "smooth"),
]


def errors_over_limit(strengths: tuple[float, ...], seed: int) -> list[float]:
    truth = simulate(4000, 600, strengths=strengths, seed=seed).compute()
    data, signal = truth["data"].values, truth["signal"].values
    estimates = (
        dhmd.denoise(data, center=False)["denoised"].values,
        whitened_svd(data, truth["row_variance"].values, truth["column_variance"].values),
    )
    return [np.sum((estimate - signal) ** 2) / truth.least_error for estimate in estimates]


def error_over_stationary_limit(
    kinds: tuple[str, str], strengths: tuple[float, ...], seed: int
) -> float:
    """Under even noise. The strengths are multiples of the critical one of a white component."""
    rng, (n, d) = np.random.default_rng(seed), (2000, 600)
    powers = [SPECTRA[kind](np.arange(m) / m) for kind, m in zip(kinds, (n, d), strict=True)]
    signal, least = np.zeros((n, d)), 0.0
    for strength in critical_strength(1, 1, n / d) * np.array(strengths):
        u, v = (scipy.fft.idct(rng.normal(0, np.sqrt(power)), norm="ortho") for power in powers)
        signal += strength * np.sqrt(d) * np.outer(u / np.linalg.norm(u), v / np.linalg.norm(v))
        limit = stationary_limit(strength, 1, 1, n / d, row_power=powers[0], column_power=powers[1])
        least += strength**2 * d * limit.least_error
    estimate = dhmd.denoise(rng.normal(signal), center=False)["denoised"].values
    return float(np.sum((estimate - signal) ** 2) / least)


def coverage(n: int, d: int, strengths: tuple[float, ...], gaps: float, seed: int) -> float:
    truth = simulate(n, d, strengths=strengths, seed=seed).compute()
    hidden = np.random.default_rng(seed).random((n, d)) < gaps
    result = dhmd.denoise(truth["data"].where(~hidden))
    return float((abs(result["denoised"] - truth["signal"]) < 1.96 * result["denoised_std"]).mean())


def main() -> None:
    for strengths in (4, 3, 2.5, 2), (20, 8, 5, 3, 2), (3000, 300, 30, 5, 3):
        ours, whitened = np.mean([errors_over_limit(strengths, seed) for seed in range(5)], 0)
        print(f"{strengths}: dhmd {ours:.2f}, whitening {whitened:.2f} times the limit")
    for kinds in PRIORS:
        for strengths in (20, 8, 5, 3), (2, 1.5), (0.8, 0.6):
            ours = np.mean([error_over_stationary_limit(kinds, strengths, s) for s in range(5)])
            print(f"{' x '.join(kinds)}, {strengths}: {ours:.2f} times the limit")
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
