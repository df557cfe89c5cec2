"""Draw the top two singular values of A* against the strength."""

import numpy as np
from _experiment import CASES, Noise, Trial, figure_options, save, strength_axis
from matplotlib.figure import Figure

from dhmd_dask.arrays import Array
from dhmd_dask.published import Estimator

WEAKEST, STRONGEST = 0.5, 2.83


def top_two(noise: Noise, multiple: float, seed: int) -> Array:
    trial = Trial.draw(noise, multiple, seed)
    return trial.estimator.fit(trial.data, units="data", n_values=2, tol=1e-2).singular_values


def main() -> None:
    options = figure_options(__doc__, "singular-values.png", rows=4000, seeds=4)
    curve, points = (np.geomspace(WEAKEST, STRONGEST, count) for count in (61, options.points))
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (title, case) in zip(figure.subplots(1, 2, sharey=True), CASES.items(), strict=True):
        noise = case(options.rows, options.rows // 4)
        edge = [Estimator(*noise, times_critical=multiple).noise_edge for multiple in curve]
        seeds = np.arange(len(points) * options.seeds).reshape(len(points), -1).tolist()
        draws = [[top_two(noise, m, s) for s in own] for m, own in zip(points, seeds, strict=True)]
        first, second = np.mean(draws, axis=1).T
        axes.plot(curve, np.where(curve > 1, 1, edge), color="C0")
        axes.plot(curve, edge, color="C1", linestyle="--")
        axes.plot(points, first, "o", color="C0", label="first")
        axes.plot(points, second, "x", color="C1", label="second")
        axes.set_title(title, fontsize=11)
        strength_axis(axes, [0.5, 0.7, 1, 1.4, 2, 2.8])
    figure.axes[0].set_ylabel("singular value of A*")
    figure.axes[0].legend(frameon=False, loc="lower center")
    save(figure, options)


if __name__ == "__main__":
    main()
