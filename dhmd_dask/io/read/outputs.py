"""Reading back what was written."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io._labels import decode_labels
from dhmd_dask.io._marks import SETTINGS, refuse_unfinished
from dhmd_dask.io._paths import Location, Place, reaching
from dhmd_dask.io.read.netcdf import open_groups
from dhmd_dask.io.read.zarr import open_zarr_node


@contextmanager
def open_output(path: Location) -> Iterator[xr.Dataset]:
    """Values are read only when they are sliced."""
    place = Place.of(path)
    with ExitStack() as stack:
        with reaching(place):
            if place.fs.isfile(place.path):
                stored = stack.enter_context(open_groups(place))["/"]
            else:
                stored = _open_zarr(place)
        refuse_unfinished(stored.attrs, place.shown)
        yield decode_labels(stored)


def settings_of(result: xr.Dataset) -> dict[str, Any]:
    """What the command that wrote it was given."""
    try:
        return dict(json.loads(result.attrs.get(SETTINGS, "{}")))
    except TypeError, ValueError:
        return {}


def _open_zarr(place: Place) -> xr.Dataset:
    node = open_zarr_node(place)
    listed = getattr(node.metadata, "consolidated_metadata", None) is not None
    try:
        stored: xr.Dataset = xr.open_zarr(
            node.store, chunks=None, decode_cf=False, consolidated=listed
        )
    except KeyError, ValueError:
        raise InputError(
            f"{place.shown} is not a result of dhmd; give what dhmd denoise wrote"
        ) from None
    return stored
