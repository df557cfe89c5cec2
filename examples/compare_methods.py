"""Draw each method's overlaps and error against the strength. Needs `screenot` from PyPI."""

import numpy as np
from _experiment import (
    CASES,
    Method,
    Noise,
    Trial,
    denoised,
    figure_options,
    read_out,
    save,
    strength_axis,
    whitened,
)
from matplotlib.figure import Figure
from screenot.ScreeNOT import adaptiveHardThresholding  # type: ignore[import-untyped]

from dhmd_dask import baselines, theory
from dhmd_dask.arrays import Array

WEAKEST, STRONGEST = 2**-0.5, 2**4.5
PANELS = "squared overlap with u", "squared overlap with v", "squared error / signal energy"


def screenot(trial: Trial) -> Array:
    # In float32 its bisection for the threshold may never end.
    return np.asarray(adaptiveHardThresholding(trial.data.astype(float), k=5)[0])


def plain(trial: Trial) -> Array:
    return baselines.plain_svd(trial.data, rank=1)


METHODS: dict[str, tuple[Method, str, str]] = {
    "modes of dhmd.denoise (λ not given)": (denoised, "black", "."),
    "posterior-mean read-out": (read_out("posterior_mean"), "#0072b2", "o"),
    "unbiased read-out": (read_out("unbiased"), "#009e73", "s"),
    "whitening, optimal shrinkage": (whitened, "#d55e00", "^"),
    "ScreeNOT": (screenot, "#cc79a7", "x:"),
    "plain SVD, rank 1": (plain, "0.5", "+:"),
}


def limits(noise: Noise, multiple: float) -> list[list[float]]:
    """The three scores in theory, for the two read-outs and whitening."""
    spectra = noise[0].spectrum(), noise[1].spectrum(), noise[0].size / noise[1].size
    strength = multiple * theory.critical_strength(*spectra)
    best, white = theory.fixed_point(strength, *spectra), theory.whitening_limit(strength, *spectra)
    unbiased = best.unbiased_row_overlap, best.unbiased_column_overlap
    return [
        [best.row_overlap, best.column_overlap, best.least_error],
        [*unbiased, 1 - unbiased[0] * unbiased[1]],
        [white.row_overlap, white.column_overlap, white.error],
    ]


def mean_scores(noise: Noise, multiple: float, seeds: range) -> Array:
    trials = (Trial.draw(noise, multiple, seed) for seed in seeds)
    scores = [[t.score(method(t)) for method, _, _ in METHODS.values()] for t in trials]
    return np.asarray(np.mean(scores, axis=0))


def main() -> None:
    options = figure_options(__doc__, "methods.png", rows=1600, seeds=3)
    curve, points = (np.geomspace(WEAKEST, STRONGEST, count) for count in (151, options.points))
    figure = Figure(figsize=(11, 7), layout="constrained")
    for row, (title, case) in zip(figure.subplots(2, 3, sharex=True), CASES.items(), strict=True):
        noise = case(options.rows, options.rows // 4)
        predicted = np.array([limits(noise, multiple) for multiple in curve])
        measured = np.array([mean_scores(noise, m, range(options.seeds)) for m in points])
        for panel, axes in enumerate(row):
            for index, (name, (_, colour, marks)) in enumerate(METHODS.items()):
                style = {"color": colour, "label": name, "linewidth": 0.9, "zorder": 9 - index}
                fill = "full" if marks == "." else "none"
                axes.plot(points, measured[:, index, panel], marks, fillstyle=fill, ms=7, **style)
                if 1 <= index <= predicted.shape[1]:
                    axes.plot(curve, predicted[:, index - 1, panel], color=colour, linewidth=1.2)
            axes.set_ylabel(PANELS[panel])
            strength_axis(axes, [1, 2, 4, 8, 16])
        row[1].set_title(title, fontsize=11)
        row[2].set_yscale("log")
        row[2].set_ylim(top=30)
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)
    save(figure, options)


if __name__ == "__main__":
    main()
