"""Print mean overlaps beside their limits, for Toeplitz rows and circulant columns."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from _experiment import Method, Noise, Trial, denoised, parser, read_out, two_sided, whitened

from dhmd_dask import noise, published

METHODS = {"λ given": read_out("posterior_mean"), "λ not given": denoised}


def report(pair: Noise, multiple: float, methods: dict[str, Method], n_seeds: int) -> None:
    limit = published.Estimator(*pair, times_critical=multiple).limit
    print(f"{multiple} λ_c, {n_seeds} seeds")
    print(f"  {'limit':12} u {limit.row_overlap:.3f}{'':8}  v {limit.column_overlap:.3f}")
    trials = (Trial.draw(pair, multiple, seed) for seed in range(n_seeds))
    scores = np.array([[t.score(method(t))[:2] for method in methods.values()] for t in trials])
    errors = scores.std(axis=0) / np.sqrt(max(n_seeds - 1, 1))
    for name, (u, v), (du, dv) in zip(methods, scores.mean(axis=0), errors, strict=True):
        print(f"  {name:12} u {u:.3f} ± {du:.3f}  v {v:.3f} ± {dv:.3f}", flush=True)


def time_forms(n: int, d: int) -> None:
    """One matrix, with its noise described in three ways. Each time includes the set-up."""
    trial = Trial.draw(two_sided(n, d), 2, seed=0)
    forms: dict[str, Callable[[], Noise]] = {
        "AR": lambda: two_sided(n, d),
        "Toeplitz": lambda: (noise.Toeplitz(0.9 ** np.arange(n)), two_sided(n, d)[1]),
        "dense": lambda: (noise.Dense(trial.noise[0].dense()), noise.Dense(trial.noise[1].dense())),
    }
    for form, make in forms.items():
        for name, method in METHODS.items():
            start, (rows, columns) = time.process_time(), make()
            estimator = published.Estimator(rows, columns, times_critical=2)
            estimate = method(replace(trial, noise=(rows, columns), estimator=estimator))
            seconds, (u, v, _) = time.process_time() - start, trial.score(estimate)
            print(f"{form:9} {name:12} u {u:.3f}  v {v:.3f}  {seconds:.1f} CPU s", flush=True)


def main() -> None:
    command = parser(__doc__, rows=4000, seeds=10)
    command.add_argument("--forms", action="store_true", help="time each form of the covariances")
    options = command.parse_args()
    n, d = options.rows, options.rows // 4
    if options.forms:
        time_forms(n, d)
        return
    pair = two_sided(n, d)
    for multiple in (1.5, 2, 4):
        report(pair, multiple, METHODS, options.seeds)
    report(pair, 1.1, {**METHODS, "whitening": whitened}, 2 * options.seeds)


if __name__ == "__main__":
    main()
