"""What can be read from a result, whichever of its variables were kept."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io import Survey, differing_coordinate
from dhmd_dask.report._piece import Piece, Stored, plain
from dhmd_dask.report._region import Cuts, Region

EXTREME = 6.0
"""A residual of more standard deviations than this is taken for an outlier."""

_PER_SAMPLE = ("row_variance", "scores", "sample_scale")
_PER_FEATURE = ("column_variance", "components", "column_mean")
_FIELDS = ("denoised", "residual", "filled", "denoised_std")
_EXCERPT_ENTRIES, _EXCERPT_SHORT_SIDE = 2**22, 1024
_MOST_POINTS, _MOST_PIXELS = 2**15, 2**19
_UNCHUNKED_RUN = 1024
_READ_WHOLE = 2**24


class UnavailableError(InputError):
    """The result lacks what a plot needs. The message says how to get it."""


@dataclass(frozen=True)
class View:
    result: xr.Dataset
    survey: Survey | None = None
    """The data that were denoised."""
    no_survey: str = "the data were not given"
    """Why there is none, and the remedy."""

    def __post_init__(self) -> None:
        if not any(name in self.result for name in (*_FIELDS, *_PER_SAMPLE, *_PER_FEATURE)):
            raise InputError(
                "this is not a result of dhmd, as it has no denoised, scores or components; "
                "give what dhmd denoise wrote, or what dhmd.denoise returned"
            )
        if "mode" in self.result.coords and "mode" not in self.result.dims:
            raise InputError("the result has no mode dimension; select as in result.sel(mode=[2])")
        if empty := [dim for dim in self.dims if not self.result.sizes[dim]]:
            raise InputError(f"the result is empty along {empty[0]!r}; check the selection")
        if self.survey is not None:
            self._require_same_grid(self.survey)

    @cached_property
    def sample_dims(self) -> tuple[Hashable, ...]:
        if (dims := self._dims_of(_PER_SAMPLE)) is not None:
            return dims
        field, features = self._dims_of(_FIELDS) or (), self._dims_of(_PER_FEATURE)
        return field[:1] if features is None else tuple(d for d in field if d not in features)

    @cached_property
    def feature_dims(self) -> tuple[Hashable, ...]:
        dims = self._dims_of((*_PER_FEATURE, *_FIELDS)) or ()
        return tuple(dim for dim in dims if dim not in self.sample_dims)

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return (*self.sample_dims, *self.feature_dims)

    @property
    def units(self) -> str:
        known = [self.result[name].attrs for name in (*_FIELDS, "scores") if name in self.result]
        return plain(next((attrs["units"] for attrs in known if "units" in attrs), ""))

    @property
    def is_rebuilt(self) -> bool:
        """Whether the modes stand in for `denoised`."""
        return "denoised" not in self.result and self.has("scores", "components", "column_mean")

    def has(self, *names: str) -> bool:
        return all(name in self.result for name in names)

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.result]:
            raise UnavailableError(
                f"this needs {' and '.join(missing)}, which the result does not hold; "
                "use a whole result of denoise"
            )

    def require_samples(self) -> None:
        if self._dims_of((*_FIELDS, *_PER_SAMPLE)) is None:
            raise UnavailableError("a model holds no samples; use a result of denoise")

    def count(self, dims: Sequence[Hashable]) -> int:
        return math.prod(self.result.sizes[dim] for dim in dims)

    @cached_property
    def region(self) -> Region:
        return Region.of({dim: self._chunk_edges(dim) for dim in self.dims})

    @cached_property
    def samples(self) -> Piece:
        """The per-sample variables. Lazy ones cost as much as the data that they come from."""
        sources = self._sources(_PER_SAMPLE)
        most = _MOST_POINTS if len(self.sample_dims) == 1 else _MOST_PIXELS
        lazy = any(source.values.chunks is not None for source in sources.values())
        costly = lazy and self.region.size(self.sample_dims) < self.count(self.sample_dims)
        if costly or self.count(self.sample_dims) > _EXCERPT_ENTRIES:
            cuts = self.region.runs(self.sample_dims, most)
        else:
            cuts = self._thinned(self.sample_dims)
        return Piece.read(self.result, sources, [cuts])[0]

    @cached_property
    def features(self) -> Piece:
        cuts = self._thinned(self.feature_dims)
        return Piece.read(self.result, self._sources(_PER_FEATURE), [cuts])[0]

    @cached_property
    def excerpt(self) -> Piece:
        """A matrix small enough for an SVD."""
        short, long = sorted((self.sample_dims, self.feature_dims), key=self.region.size)
        most = _EXCERPT_ENTRIES // min(self.region.size(short), _EXCERPT_SHORT_SIDE)
        cuts = {**self.region.runs(short, _EXCERPT_SHORT_SIDE), **self.region.runs(long, most)}
        return self.fields([cuts])[0]

    def fields(self, places: Sequence[Cuts], *, with_std: bool = False) -> list[Piece]:
        """Those of `data`, `denoised`, `residual`, `noise` and `modes` that can be had.

        `modes` is `denoised` less the mean, over the product noise, which adds no rank.
        """
        names = ["denoised", "residual", "row_variance", "column_variance", "column_mean"]
        names += ["sample_scale", *["denoised_std"] * with_std]
        names += ["scores", "components"] * self.is_rebuilt
        if not self.has("denoised", "residual") and self.has("filled", "was_missing"):
            names += ["filled", "was_missing"]
        pieces = Piece.read(self.result, self._sources(names) | self._given, places)
        return [self._completed(piece) for piece in pieces]

    @cached_property
    def residual(self) -> xr.Variable[Any, Any]:
        """That of the excerpt, in units of the noise."""
        self.require_samples()
        self.require("row_variance", "column_variance")
        found = self.excerpt.variables
        if "residual" not in found:
            raise UnavailableError(f"the result holds no residual, and {self.no_survey}")
        return (found["residual"] / found["noise"]).transpose(*self.dims)

    def matrix(self, field: xr.Variable[Any, Any]) -> Array:
        """With a row for each sample."""
        return field.values.reshape(math.prod(field.shape[: len(self.sample_dims)]), -1)

    def extent(self, piece: Piece) -> str:
        """How much of the data this is."""
        sides = []
        for dims, noun in ((self.sample_dims, "samples"), (self.feature_dims, "features")):
            if dims and set(dims) <= set(piece.axes) and not piece.is_whole(dims):
                taken = math.prod(len(piece.axes[dim].positions) for dim in dims)
                sides.append(f"{taken:,} of {self.count(dims):,} {noun}")
        return f"Drawn from {' and '.join(sides)}." if sides else ""

    @cached_property
    def _given(self) -> dict[str, Stored]:
        if (survey := self.survey) is None:
            return {}
        given = {"data": survey.values, "ivar": survey.ivar, "sigma": survey.sigma}
        arrays: dict[str, Any] = {k: values for k, values in given.items() if values is not None}
        if self.count(self.dims) <= _READ_WHOLE:  # Thin slices of a FITS cube are slow to read.
            arrays = {k: values[(slice(None),) * values.ndim] for k, values in arrays.items()}
        return {name: Stored(survey.layout.dims, values) for name, values in arrays.items()}

    def _completed(self, piece: Piece) -> Piece:
        sizes = {dim: len(piece.axes[dim].positions) for dim in self.dims}
        found = dict(piece.variables)
        for name in {"ivar", "sigma"} & set(found):
            stated = found[name].squeeze()
            found[name] = stated.where(stated > 0)
        scale = found.get("sample_scale", 1.0)
        if "column_mean" in found:
            found["mean"] = found["column_mean"] * scale
        if self.is_rebuilt:
            signal = xr.dot(found["scores"], found["components"], dim="mode", optimize=True)
            found["denoised"] = found["mean"] + signal * scale
        if "row_variance" in found and "column_variance" in found:
            noise = (found["row_variance"] * found["column_variance"]) ** 0.5 * scale
            found["noise"] = noise.where(noise > 0)
            if "denoised" in found and "mean" in found:
                found["modes"] = (found["denoised"] - found["mean"]) / found["noise"]
        if "ivar" in found or "sigma" in found:
            sigma = found["sigma"] if "sigma" in found else found["ivar"] ** -0.5
            found["noise"] = sigma * self.result.attrs.get("error_scale", 1.0)
            found["data"] = found["data"] + 0 * sigma  # No stated noise marks a gap.
        if self.has("denoised", "residual"):
            found["data"] = found["denoised"] + found["residual"]
        elif "filled" in found:
            found["data"] = found["filled"].where(found["was_missing"] == 0)
        if "data" in found and "denoised" in found:
            found.setdefault("residual", found["data"] - found["denoised"])
        kept = {"data", "denoised", "denoised_std", "residual", "noise", "modes"} & set(found)
        return replace(piece, variables={name: found[name].set_dims(sizes) for name in kept})

    def _sources(self, names: Sequence[str]) -> dict[str, Stored]:
        held = {name: self.result.variables[name] for name in names if name in self.result}
        return {name: Stored(variable.dims, variable) for name, variable in held.items()}

    def _dims_of(self, names: Sequence[str]) -> tuple[Hashable, ...] | None:
        held = next((self.result[name] for name in names if name in self.result), None)
        return None if held is None else tuple(dim for dim in held.dims if dim != "mode")

    def _thinned(self, dims: Sequence[Hashable]) -> Cuts:
        """Evenly, to about what a screen can show."""
        most = _MOST_POINTS if len(dims) == 1 else _MOST_PIXELS
        steps = dict.fromkeys(dims, 1)
        while math.prod(self.result.sizes[dim] // steps[dim] for dim in dims) > most:
            steps[max(dims, key=lambda dim: self.result.sizes[dim] / steps[dim])] += 1
        return {dim: [slice(0, self.result.sizes[dim], step)] for dim, step in steps.items()}

    def _chunk_edges(self, dim: Hashable) -> Array:
        size, step = self.result.sizes[dim], _UNCHUNKED_RUN
        for source in self._sources([*_FIELDS, *_PER_SAMPLE]).values():
            if dim in source.values.chunksizes:
                return np.cumsum([0, *source.values.chunksizes[dim]])
            if stored := source.values.encoding.get("preferred_chunks", {}).get(dim):
                step = int(np.max(stored))
                break
        return np.append(np.arange(0, size, step), size)

    def _require_same_grid(self, survey: Survey) -> None:
        layout = survey.layout
        given = dict(zip(layout.dims, layout.shape, strict=True))
        fitted = {dim: self.result.sizes[dim] for dim in self.dims}
        if given != fitted:
            raise InputError(
                f"the data have dimensions {given} but the result has {fitted}; "
                "give the data that were denoised"
            )
        if (name := differing_coordinate(layout.coords, self.result.coords)) is not None:
            raise InputError(
                f"coordinate {name!r} of the data differs from the result's; "
                "give the data that were denoised"
            )
