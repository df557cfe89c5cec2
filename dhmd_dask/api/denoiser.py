"""The estimator as users call it."""

import os
from dataclasses import asdict, fields, replace
from typing import Any, Literal, Self, Unpack

import numpy as np
import xarray as xr

from dhmd_dask import posterior
from dhmd_dask._progress import ProgressChoice, reporting
from dhmd_dask.api import result, saved
from dhmd_dask.api.fitted import Fitted
from dhmd_dask.api.fitting import fitted
from dhmd_dask.api.normalizing import Normalized
from dhmd_dask.api.options import Bounds, LikelihoodChoice, Options, SmoothChoice
from dhmd_dask.api.ordering import ordering, require_dims
from dhmd_dask.api.problem import Inputs, Problem
from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.theory import Spectrum


class Denoiser:
    """Finds a low-rank signal, its rank, and the noise of each row and column.

    Work runs on the active Dask client, or on local threads if there is none.

    Args:
        n_components: Keep only this many leading modes of the automatic fit.
        max_components: Stop looking for components at this rank, to bound the work.
        center: Fit a mean for each feature.
        normalize: Divide each sample, and its noise, by its mean magnitude for the fit.
        likelihood: "normal", or "poisson" for noise that grows with the signal, which takes no
            stated noise. "auto" chooses by the evidence.
        outliers: False takes every entry for a measurement.
        smooth: "auto" lets each component learn a prior along any dimension whose order means
            something. False keeps the priors white. Names of dimensions say that only their order
            may count, for `local` too.
        local: False leaves out what stands above the noise in the residual, so that `denoised`
            is `low_rank`.
        use_coslat: Let each feature count by the cosine of its latitude in the modes.
        bounds: Keep `denoised` and the estimates in `filled` within (low, high). None is no bound.
        max_extrapolation: Fill at most this many steps before a feature's first reading or after
            its last.
        random_state: Seeds the randomized search for components.
        progress: "auto" shows a bar for each slow pass in a notebook or a terminal. True shows
            every pass, in a log too, and False or None shows none. Under a client, a function is
            called once a pass with its name and futures, and may block.
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        max_components: int | None = None,
        center: bool = True,
        normalize: bool = False,
        likelihood: LikelihoodChoice = "auto",
        outliers: Literal["auto", False] = "auto",
        smooth: SmoothChoice = "auto",
        local: Literal["auto", False] = "auto",
        use_coslat: bool = False,
        bounds: Bounds | None = None,
        max_extrapolation: int | None = None,
        random_state: int = 0,
        progress: ProgressChoice = "auto",
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.center = center
        self.normalize = normalize
        self.likelihood = likelihood
        self.outliers = outliers
        self.smooth = smooth
        self.local = local
        self.use_coslat = use_coslat
        self.bounds = bounds
        self.max_extrapolation = max_extrapolation
        self.random_state = random_state
        vars(self).update(asdict(self._options))
        self.progress = progress
        self._state: Fitted | None = None

    def fit(self, data: Any, **inputs: Unpack[Inputs]) -> Self:
        """Learn the components and the noise.

        Args:
            data: A DataArray or Dataset, a dask, NumPy, sparse or zarr array, or a path.
            var: The variable, where there are several.
            dim: The sample dimension or dimensions. The first, unless given.
            ivar: Each entry's inverse noise variance, or a variable's name. 0 marks a gap.
            sigma, variance: The same, as a standard deviation or a variance.
            mask, mask_bits: A variable that marks bad entries, and which of its bits count.
            labels, header, decimal: How to read a table.
            row_cov: The samples' noise variances, their covariance matrix, or a `noise` object.
            column_cov: The same for the features. The noise covariance is the product of the two.
            area: How much each feature counts in the modes, or a variable's name.
        """
        self._fit(Problem.of(data, inputs))
        return self

    def fit_denoise(self, data: Any, **inputs: Unpack[Inputs]) -> xr.Dataset:
        """Fit, and denoise the same data, allowing for each sample's own part in the fit."""
        return self._assemble(*self._fit(Problem.of(data, inputs)))

    def denoise(self, data: Any, **inputs: Unpack[Inputs]) -> xr.Dataset:
        """Denoise samples that were not part of the fit. The result is lazy."""
        return self._assemble(*self._new_samples(data, inputs))

    def transform(self, data: Any, **inputs: Unpack[Inputs]) -> xr.DataArray:
        """The lazy scores of samples that were not part of the fit."""
        return result.scores(*self._new_samples(data, inputs))

    def inverse_transform(self, scores: Any) -> xr.DataArray:
        """The low-rank signal of these scores. Labelled scores may hold any of the modes.

        With `normalize`, multiply it by `sample_scale` to restore the data's units.
        """
        features = self._fitted.features
        if not isinstance(scores, xr.DataArray):
            scores = xr.DataArray(scores)
            sample_dims = ["sample"] if scores.ndim == 2 else scores.dims[:-1]
            scores = xr.DataArray(scores.data, dims=[*sample_dims, "mode"])
        if "mode" not in scores.dims:
            scores = scores.expand_dims("mode", -1)
        modes = scores["mode"].values + ("mode" not in scores.coords)
        if not np.isin(modes, features["mode"]).all():
            raise InputError(
                f"scores has modes {modes.tolist()}; the model has {self.n_components_}"
            )
        components, mean = features["components"].sel(mode=modes), features["column_mean"]
        if scores.chunks:
            scores, components, mean = scores.chunk(mode=-1), components.chunk(-1), mean.chunk(-1)
        # Not xr.dot: without opt_einsum, it cuts a lazy product into chunks as small as the scores.
        restored: xr.DataArray = xr.apply_ufunc(
            _signal,
            scores.assign_coords(mode=modes),
            components,
            mean,
            input_core_dims=[["mode"], components.dims, components.dims[1:]],
            output_core_dims=[components.dims[1:]],
            dask="parallelized",
            output_dtypes=[np.result_type(scores, components, mean)],
            dask_gufunc_kwargs={"allow_rechunk": False},  # Dask's own fails with no modes.
        )
        return restored.rename("denoised").drop_attrs(deep=False)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as a plain zarr store."""
        saved.save(self._fitted, path, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        state = saved.load(path)
        denoiser = cls(**asdict(state.options))
        denoiser._state = state
        return denoiser

    @property
    def n_components_(self) -> int:
        return self._fitted.learned.n_modes

    @property
    def components_(self) -> Array:
        return self._fitted.features["components"].values

    @property
    def mean_(self) -> Array:
        return self._fitted.features["column_mean"].values

    @property
    def explained_variance_ratio_(self) -> Array:
        return self._fitted.learned.modes.explained_variance_ratio

    @property
    def amplitudes_(self) -> Array:
        """The root mean square of each mode's signal in one entry."""
        return self._fitted.learned.modes.amplitude

    @property
    def n_passes_(self) -> int:
        """The most often that any part of the data was read. The pilot sample counts as one."""
        return self._fitted.n_passes

    @property
    def shape_(self) -> tuple[int, int]:
        """The numbers of samples and of features that had any data."""
        return self._fitted.learned.model.shape

    @property
    def noise_spectra_(self) -> tuple[Spectrum, Spectrum]:
        """The distributions of the noise along samples and along features, for `theory`."""
        return self._fitted.learned.sample_noise, self._fitted.learned.feature_noise

    @property
    def summary_(self) -> dict[str, Any]:
        """The figures that a result holds as attributes, with `converged` as a bool."""
        summary, converged = self._fitted.summary, self._fitted.converged
        return summary if converged is None else summary | {"converged": converged}

    @property
    def features_(self) -> xr.Dataset:
        """The labelled part of a result that does not depend on any sample."""
        return self._fitted.features.assign_attrs(self._fitted.summary)

    def __repr__(self) -> str:
        return f"Denoiser({', '.join(self._options.changed)})"

    def _repr_html_(self) -> str | None:
        if self._state is None:
            return None
        from dhmd_dask.report import summary_html  # A fit should not wait for matplotlib.

        return summary_html(repr(self), self.features_, self.shape_[0])

    @property
    def _options(self) -> Options:
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("this Denoiser has no model yet; call fit or load first")
        return self._state

    def _fit(self, problem: Problem) -> tuple[Problem, posterior.Readout]:
        """Returns what it takes to denoise the same data."""
        problem.layout.refuse_names(result.DESCRIPTIONS)
        require_dims(problem, self._options)
        self._options.check_noise(is_given=problem.stated or bool(problem.covariances))
        with reporting(self.progress) as progress:
            outcome = fitted(problem, self._options, progress)
        labelled = result.feature_variables(problem, outcome.learned)
        axis = outcome.problem.drift_axis
        chosen = outcome.smooth_dims, None if axis is None else problem.band_dims[axis]
        self._state = Fitted(outcome.learned, labelled, self._options, outcome.n_passes, *chosen)
        return outcome.problem, outcome.readout

    def _new_samples(self, data: Any, inputs: Inputs) -> tuple[Problem, posterior.Readout]:
        problem = Problem.of(data, inputs, self._fitted.features["column_mean"])
        problem.layout.refuse_names(result.DESCRIPTIONS)
        if problem.survey.area is not None:
            raise InputError("area shapes the modes of a fit; leave it out for new samples")
        stated, drift = problem.stated, self._fitted.drift_dim
        if drift in problem.layout.feature_dims and not (stated or problem.covariances):
            problem, stated = replace(problem, drift_axis=problem.band_dims.index(str(drift))), True
        if self._fitted.options.normalize:
            with reporting(self.progress) as progress:
                problem = Normalized.of_problem(problem, progress)
        learned, covariance = self._fitted.learned, problem.bands.cutter.row_covariance
        readout = learned.readout_for_new_samples(covariance, stated=stated)
        noise = (
            replace(learned.sample_order, is_given=covariance is not None),
            learned.feature_order,
        )
        return problem, replace(readout, ordering=ordering(problem, self._fitted.options, *noise))

    def _assemble(self, problem: Problem, readout: posterior.Readout) -> xr.Dataset:
        return problem.in_given_order(result.assemble(problem, readout, self._fitted))


class NotFittedError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` works on fitted attributes."""


class Choices(Inputs, total=False):
    """The inputs of `Denoiser.fit`, and the options of `Denoiser`."""

    n_components: int | Literal["auto"]
    max_components: int | None
    center: bool
    normalize: bool
    likelihood: LikelihoodChoice
    outliers: Literal["auto", False]
    smooth: SmoothChoice
    local: Literal["auto", False]
    use_coslat: bool
    bounds: Bounds | None
    max_extrapolation: int | None
    random_state: int
    progress: ProgressChoice


def separated(choices: Choices) -> tuple[Denoiser, Inputs]:
    inputs: Any = {name: value for name, value in choices.items() if name in Inputs.__annotations__}
    options: Any = {name: value for name, value in choices.items() if name not in inputs}
    return Denoiser(**options), inputs


def denoise(data: Any, **choices: Unpack[Choices]) -> xr.Dataset:
    """Fit a `Denoiser` now, and return the denoised data. Data-sized variables stay lazy.

    Takes the options of `Denoiser` and the inputs of `Denoiser.fit`.
    """
    denoiser, inputs = separated(choices)
    return denoiser.fit_denoise(data, **inputs)


def _signal(scores: Array, components: Array, mean: Array) -> Array:
    signal = np.tensordot(scores.astype(np.result_type(scores, mean)), components, axes=1)
    signal += mean
    return signal
