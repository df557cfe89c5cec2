"""How much each feature counts when the components are turned into modes."""

import numpy as np

from dhmd_dask import io
from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError

_LATITUDE_NAMES = ("lat", "lats", "latitude", "nav_lat")
_POLE = 1e-9
"""The cosine rounds to zero or below there."""


def feature_area(survey: io.Survey, *, use_coslat: bool) -> Array | None:
    """One value for each feature, or None if all count alike."""
    layout, area = survey.layout, survey.area
    if area is None:
        return _cosine_of_latitude(layout).ravel() if use_coslat else None
    if use_coslat:
        raise InputError("both area and use_coslat were given; give one")
    if any(area.shape[axis] > 1 for axis in layout.sample_axes):
        raise InputError("area varies along the samples; give one value for each feature")
    values = np.asarray(area[(slice(None),) * area.ndim], float).squeeze(layout.sample_axes)
    return np.broadcast_to(values, layout.feature_shape).ravel()


def _cosine_of_latitude(layout: io.Layout) -> Array:
    features = dict(zip(layout.feature_dims, layout.feature_shape, strict=True))
    for name, coordinate in layout.coords.items():
        named = str(name).lower() in _LATITUDE_NAMES
        named |= coordinate.attrs.get("standard_name") == "latitude"
        if named and coordinate.dims and set(coordinate.dims) <= set(features):
            degrees = coordinate.variable.set_dims(features).values.astype(float)
            if (np.abs(degrees) > 90).any():
                raise InputError(f"coordinate {name!r} runs beyond 90; give latitude in degrees")
            return np.asarray(np.maximum(np.cos(np.deg2rad(degrees)), _POLE))
    raise InputError(
        "use_coslat needs a coordinate named lat or latitude along the features; "
        "rename it, check the sample dimension (dim), or give area"
    )
