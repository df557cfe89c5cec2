"""The labels of the input, and how results get them back."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._compare import differing_coordinate, label_order, same_units

MODE = "mode"
_DATA_UNITS = "dhmd_data_units"
"""On per-feature arrays, so that a model knows the units of the data that it was fitted on."""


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
        self.refuse_names([MODE])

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
        dims = (MODE, *self.feature_dims) if has_modes else self.feature_dims
        units = {_DATA_UNITS: str(self.attrs["units"])} if "units" in self.attrs else {}
        return self._label(array, dims).assign_attrs(units)

    def refuse_names(self, taken: Collection[Hashable]) -> None:
        for name in (*self.dims, *self.coords):
            if name in taken:
                raise InputError(
                    f"the input has a dimension or coordinate named {name!r}, which results use "
                    f"for their own; rename it, as with data.rename({name}='input_{name}')"
                )

    def locate(
        self, labels: pd.Index, dims: tuple[Hashable, ...], role: str
    ) -> tuple[Hashable, Array]:
        """The last of `dims` that has these labels, and the positions of its own among them.

        If either side has no labels, they go by position along the last.
        """
        for dim in reversed(dims):
            own = xr.Variable([dim], np.asarray(labels))
            for coordinate in (c for c in self.coords.values() if c.dims == (dim,)):
                if (order := label_order(own, coordinate.variable)) is not None:
                    return dim, order
        if dims[-1] in self.coords and not labels.equals(pd.RangeIndex(len(labels))):
            raise InputError(
                f"the labels of {role} are not those of the data's {dims[-1]!r}; "
                "reindex it, or pass its bare values"
            )
        return dims[-1], np.arange(len(labels))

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
        if not same_units(
            units := self.attrs.get("units"), known := template.attrs.get(_DATA_UNITS)
        ):
            raise InputError(
                f"the data are in {units!r} but the model was fitted in {known!r}; "
                "convert them and set their units, or fit a new model"
            )

    def _label(self, array: Any, dims: tuple[Hashable, ...]) -> xr.DataArray:
        labels = self.coords.to_dataset()
        labels = labels.drop_dims([dim for dim in labels.dims if dim not in dims])
        # Without a name of its own, a DataArray takes that of a dask array's graph.
        labelled = xr.DataArray(xr.Variable(dims, array), coords=labels.coords).rename(None)
        if "grid_mapping" in self.attrs and len(set(dims) - {MODE}) > 1:
            labelled.attrs["grid_mapping"] = self.attrs["grid_mapping"]
        if MODE in dims:
            return labelled.assign_coords({MODE: np.arange(1, labelled.sizes[MODE] + 1)})
        return labelled
