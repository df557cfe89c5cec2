"""Fit without the hidden readings, and score each method on them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import xarray as xr

from dhmd_dask import filling
from dhmd_dask.api.denoiser import Choices, Denoiser, separated
from dhmd_dask.api.problem import Problem
from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io import Layout
from dhmd_dask.validation import _hiding, _rivals
from dhmd_dask.validation._excerpt import Excerpt
from dhmd_dask.validation._gaussian import gaussian_filter

_FEWEST_HIDDEN = 10
_MOST_RIVAL_RANK = 32
_DESCRIPTIONS = {
    "rms_error": "root mean square error on the hidden readings",
    "mean_absolute_error": "mean absolute error on the hidden readings",
    "weighted_error": "rms of the error over the stated noise",
    "coverage": "share of the hidden readings within 1.96 predictive_std of filled",
    "n_hidden": "number of hidden readings",
}


def validate(data: Any, *, hide: Any = None, **choices: Unpack[Choices]) -> xr.Dataset:
    """Hide readings, fit without them, and compare the error on them with the usual methods'.

    Data too large for memory are judged on an excerpt from across them.

    Args:
        data: As for `denoise`, whose other arguments also apply.
        hide: A boolean array like the data, to use in place of scattered entries and copied gaps.
    """
    denoiser, inputs = separated(choices)
    problem = Problem.of(data, inputs)
    excerpt = Excerpt.of(problem)
    trial = _Trial(denoiser, problem, excerpt)
    hide = problem.survey.hide if hide is None else _checked(hide, problem.layout)
    masks = trial.masks() if hide is None else {"given": excerpt.marked(hide, problem.layout.shape)}
    report = xr.concat(
        [trial.scored(mask).expand_dims(hidden=[name]) for name, mask in masks.items()], "hidden"
    )
    for name, variable in report.data_vars.items():
        variable.attrs["long_name"] = _DESCRIPTIONS[str(name)]
    return report.assign_attrs(share_of_data=excerpt.data.size / math.prod(problem.layout.shape))


@dataclass(frozen=True)
class _Trial:
    denoiser: Denoiser
    problem: Problem
    excerpt: Excerpt

    def masks(self) -> dict[str, Array]:
        seen, layout = self.excerpt.data.notnull().values, self.problem.layout
        rng = np.random.default_rng(self.denoiser.random_state)
        gaps = _hiding.like_real_gaps(seen, self._alive(seen), filling.time_axis(layout), rng)
        return {"scattered": _hiding.scattered(seen, rng), "gaps": gaps}

    def scored(self, hidden: Array) -> xr.Dataset:
        truth, ivar = self.excerpt.data.values, self.excerpt.ivar
        shown = np.where(hidden, np.nan, truth)
        # No method can say anything of a sample or a feature that is wholly hidden.
        hidden = hidden & np.isfinite(truth) & self._alive(np.isfinite(shown))
        _require_enough(hidden)
        result = self._denoised(shown)
        hidden &= result["filled"].notnull().values
        _require_enough(hidden)
        places = np.flatnonzero(hidden)
        truth, ivar = truth.take(places).astype(float), None if ivar is None else ivar.take(places)
        misses = {name: result[name].values.take(places) - truth for name in ("filled", "denoised")}

        def loss(estimate: Array) -> float:
            """Each rival gets the rank or the widths that suit it best on the hidden readings."""
            return float(np.sum((estimate - truth) ** 2 * (1 if ivar is None else ivar)))

        for name, estimates in self._rivals(shown, places, result, loss).items():
            misses[name] = min(estimates, key=loss) - truth
        table = np.stack(list(misses.values()))
        inside = np.abs(misses["filled"]) <= 1.96 * result["predictive_std"].values.take(places)
        figures = {
            "rms_error": ("estimator", np.sqrt(np.mean(table**2, axis=1))),
            "mean_absolute_error": ("estimator", np.abs(table).mean(1)),
            "coverage": inside.mean(),
            "n_hidden": hidden.sum(),
        }
        if ivar is not None:
            figures["weighted_error"] = (
                "estimator",
                np.sqrt(np.mean(table**2 * ivar, axis=1)),
            )
        return xr.Dataset(figures, {"estimator": list(misses)})

    def _denoised(self, shown: Array) -> xr.Dataset:
        layout, data = self.problem.layout, self.excerpt.data
        inputs: dict[str, Any] = {"dim": layout.sample_dims, "ivar": self.excerpt.ivar}
        for name, axes in ("row_cov", layout.sample_axes), ("column_cov", layout.feature_axes):
            if (covariance := self.problem.covariances.get(axes)) is None:
                continue
            if any(data.shape[axis] < layout.shape[axis] for axis in axes):
                raise InputError(
                    f"validate takes an excerpt of data this large, which {name} does not fit; "
                    "give the variances as sigma, or pass a part of the data with its covariance"
                )
            inputs[name] = covariance
        result = self.denoiser.fit_denoise(data.copy(data=shown), **inputs)
        wanted = ["filled", "denoised", "predictive_std", "row_variance", "column_variance"]
        return result[wanted].compute()

    def _rivals(
        self, shown: Array, places: Array, result: xr.Dataset, loss: Callable[[Array], float]
    ) -> dict[str, Iterable[Array]]:
        """Their estimates at these flat indices. Each PCA has one for each of several ranks."""
        layout, ivar = self.problem.layout, self.excerpt.ivar
        order = layout.sample_axes + layout.feature_axes
        n_samples = math.prod(shown.shape[axis] for axis in layout.sample_axes)

        def flat(array: Array) -> Array:
            return array.transpose(order).reshape(n_samples, -1)

        where = np.unravel_index(places, shown.shape)
        index = np.ravel_multi_index([where[a] for a in order], [shown.shape[a] for a in order])
        sample, feature = np.divmod(index, shown.size // n_samples)
        data, weights = flat(shown), ivar
        if weights is None:
            variance = result["row_variance"] * result["column_variance"]
            weights = 1 / variance.transpose(*layout.dims).values
        weights = np.where(np.isfinite(shown), weights, 0)
        smoothed = gaussian_filter(shown, weights, layout.sample_axes, places, loss)
        weights = flat(weights)
        mean = _rivals.feature_mean(data, np.isfinite(data))[feature]
        ranks = _ranks(self.denoiser.n_components_, min(data.shape))
        linear = _rivals.interpolation(shown, filling.time_axis(layout))[where]
        plain, weighted = _rivals.plain_pca(data, ranks), _rivals.weighted_pca(data, weights, ranks)
        return {
            "mean": [mean],
            "pca": (fit.at(sample, feature) for fit in plain),
            "weighted_pca": (fit.at(sample, feature) for fit in weighted),
            "interpolation": [np.where(np.isnan(linear), mean, linear)],
            "gaussian_filter": [smoothed],
        }

    def _alive(self, seen: Array) -> Array:
        layout = self.problem.layout
        samples = seen.any(layout.feature_axes, keepdims=True)
        return np.asarray(samples & seen.any(layout.sample_axes, keepdims=True))


def _ranks(found: int, short_side: int) -> list[int]:
    """Powers of two up to twice the rank that was found, and that rank itself."""
    most = min(max(2 * found, 2), _MOST_RIVAL_RANK, short_side - 1)
    return sorted({rank for rank in (1, 2, 4, 8, 16, 32, found) if 0 < rank <= max(most, 1)})


def _checked(hide: Any, layout: Layout) -> Any:
    if isinstance(hide, xr.DataArray) and set(hide.dims) == set(layout.dims):
        hide = hide.transpose(*layout.dims).data
    if getattr(hide, "shape", None) != layout.shape or hide.dtype != bool:
        raise InputError(f"hide must be a boolean array of the data's shape, {layout.shape}")
    return hide.data if isinstance(hide, xr.DataArray) else hide


def _require_enough(hidden: Array) -> None:
    if hidden.sum() < _FEWEST_HIDDEN:
        raise InputError(
            f"only {hidden.sum()} readings could be hidden and estimated; "
            f"give more data, or a hide that marks at least {_FEWEST_HIDDEN}"
        )
