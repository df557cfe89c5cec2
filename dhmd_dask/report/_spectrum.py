"""How far each mode stands above the noise, and whether any was left behind."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dhmd_dask.arrays import Array
from dhmd_dask.report._style import BLUE, GREY, INK, ORANGE, Plot, log_scale
from dhmd_dask.report._view import EXTREME, UnavailableError, View

_FEWEST_SHOWN = 30


def spectrum(view: View) -> Plot:
    view.require("strength")
    strength, plot = view.result["strength"], Plot(3.4)
    try:
        before, after = _singular_values(view)
    except UnavailableError as reason:
        plot.note(f"No singular values: {reason}")
        _strengths(plot.subplots(), strength["mode"].values, strength.values)
        return plot
    left, right = plot.subplots(1, 2)
    _strengths(left, strength["mode"].values, strength.values)
    shown = max(_FEWEST_SHOWN, 2 * strength.size)
    _scree(right, before[:shown], after[:shown])
    if extent := view.extent(view.excerpt):
        plot.note(f"Right: {extent.lower()} A mode stands lower there than in the whole")
    return plot


def _strengths(axes: Axes, modes: Array, strength: Array) -> None:
    axes.vlines(modes, 1, strength, color=BLUE, alpha=0.35)
    axes.plot(modes, strength, "o", color=BLUE, markersize=5 if len(modes) < 40 else 3)
    if not len(modes):
        axes.text(0.5, 0.6, "no mode stands above the noise", ha="center", transform=axes.transAxes)
    axes.set(title="Modes found", xlabel="mode", ylabel="strength over the noise edge")
    axes.set_xlim(0.4, modes.max(initial=1) + 0.6)
    _edge(axes, 0.5, 1.5 * strength.max(initial=2), "noise edge: nothing weaker can be found")


def _scree(axes: Axes, before: Array, after: Array) -> None:
    order = np.arange(1, len(before) + 1)
    axes.plot(order, before, "o", color=BLUE, markersize=4, label="data less the mean")
    axes.plot(order, after, "x", color=ORANGE, markersize=4, label="residual")
    axes.set(title="Singular values, with the noise made even", xlabel="order")
    axes.set_ylabel("singular value over the noise edge")
    _edge(axes, 0.5, 1.5 * before.max(initial=2), "noise edge: pure noise stays below")
    axes.set_ylim(bottom=np.clip(0.8 * after[-1], 0.1, 0.5))
    axes.legend(loc="upper right")


def _edge(axes: Axes, low: float, high: float, text: str) -> None:
    axes.axhspan(1e-3, 1, color=GREY, alpha=0.2, linewidth=0)
    axes.axhline(1, color=INK, linestyle="--", linewidth=0.8)
    axes.text(0.02, 0.02, text, transform=axes.transAxes, size=8, color=INK)
    axes.set_ylim(low / high**0.08, high)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    log_scale(axes, "y")


def _singular_values(view: View) -> tuple[Array, Array]:
    """Of the data and of the residual, over the Marchenko-Pastur edge, √n + √d."""
    residual = view.matrix(view.residual)
    if "modes" not in view.excerpt.variables:
        view.require("column_mean", "denoised")
    modes = np.nan_to_num(view.matrix(view.excerpt.variables["modes"]))
    # One wild entry, which the fit leaves out too, would be a singular value of its own.
    seen = np.abs(residual) < EXTREME
    alive = np.ix_(seen.any(1), seen.any(0))
    seen = seen[alive]
    if min(seen.shape) < 2:
        raise UnavailableError("too few entries are observed, and near their estimates")
    # Gaps hold no noise, so lines with many are scaled up to the variance of the others.
    share = np.outer(seen.mean(1), seen.mean(0)) / seen.mean()
    noise = np.where(seen, residual[alive], 0) / np.sqrt(share)

    def values(matrix: Array) -> Array:
        gram = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
        singular = np.linalg.eigvalsh(gram)[::-1].clip(0) ** 0.5
        return np.asarray(singular / np.sqrt(seen.shape).sum())

    # The gaps keep their estimates, since holes in a strong mode would look like further modes.
    return values(modes[alive] * np.sqrt(seen.mean()) + noise), values(noise)
