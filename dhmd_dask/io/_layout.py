"""The labels of the input, and how results get them back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.errors import InputError

MODE = "mode"


@dataclass(frozen=True, eq=False)
class Layout:
    """Which dimensions are samples and which are features, with their coordinates."""

    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    sample_dims: tuple[Hashable, ...]
    coords: xr.Coordinates
    attrs: Mapping[Hashable, Any]
    name: str | None
    chunks: Mapping[Hashable, int] | None = None
    """As the input is stored, for an output to copy."""

    def __post_init__(self) -> None:
        if MODE in self.dims or MODE in self.coords:
            raise InputError(
                f"the input has a dimension or coordinate named {MODE!r}, which results use to "
                f"number the components; rename it, as with data.rename({MODE}='input_mode')"
            )

    @property
    def feature_dims(self) -> tuple[Hashable, ...]:
        return tuple(dim for dim in self.dims if dim not in self.sample_dims)

    @property
    def sample_axes(self) -> tuple[int, ...]:
        return tuple(self.dims.index(dim) for dim in self.sample_dims)

    @property
    def feature_axes(self) -> tuple[int, ...]:
        return tuple(self.dims.index(dim) for dim in self.feature_dims)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.sample_axes)

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.feature_axes)

    def field(self, array: Any) -> xr.DataArray:
        """Label an array shaped like the input."""
        return self._label(array, self.dims)

    def per_sample(self, array: Any) -> xr.DataArray:
        """Label an array of shape `sample_shape`, or that followed by modes."""
        has_modes = array.ndim > len(self.sample_dims)
        return self._label(array, (*self.sample_dims, MODE) if has_modes else self.sample_dims)

    def per_feature(self, array: Any) -> xr.DataArray:
        """Label an array of shape `feature_shape`, or that preceded by modes."""
        has_modes = array.ndim > len(self.feature_dims)
        return self._label(array, (MODE, *self.feature_dims) if has_modes else self.feature_dims)

    def require_features(self, template: xr.DataArray) -> None:
        """Refuse data whose features are not those of a model's per-feature array."""
        found = dict(zip(self.feature_dims, self.feature_shape, strict=True))
        fitted = {dim: size for dim, size in template.sizes.items() if dim != MODE}
        if found != fitted:
            raise InputError(
                f"the model was fitted on features {fitted} but the data has {found}; "
                "check the sample dimension (dim), or fit a new model"
            )
        if (name := differing_coordinate(self.coords, template.coords)) is not None:
            raise InputError(
                f"coordinate {name!r} of the data differs from the one the model was fitted on; "
                "put the data on the model's grid, or fit a new model"
            )

    def _label(self, array: Any, dims: tuple[Hashable, ...]) -> xr.DataArray:
        labels = self.coords.to_dataset()
        labels = labels.drop_dims([dim for dim in labels.dims if dim not in dims])
        # Without a name of its own, a DataArray takes that of a dask array's graph.
        labelled = xr.DataArray(xr.Variable(dims, array), coords=labels.coords).rename(None)
        if MODE in dims:
            return labelled.assign_coords({MODE: np.arange(1, labelled.sizes[MODE] + 1)})
        return labelled


def differing_coordinate(first: xr.Coordinates, second: xr.Coordinates) -> Hashable | None:
    """The name of a shared coordinate whose values differ. Scalar ones label no entry."""
    for name in first:
        comparable = name in second and first[name].ndim and second[name].ndim
        if comparable and not first[name].variable.broadcast_equals(second[name].variable):
            return name
    return None
