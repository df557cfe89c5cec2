"""zarr groups and bare arrays."""

from typing import Any

import xarray as xr
import zarr

from dhmd_dask.io._labels import decode_labels
from dhmd_dask.io._marks import refuse_unfinished
from dhmd_dask.io.read.catalogue import Catalogue, could_be_data
from dhmd_dask.io.read.packing import without_packing
from dhmd_dask.io.read.source import Source
from dhmd_dask.io.read.xarray import dataset_catalogue
from dhmd_dask.io.read.zarr_array import ZarrArray, missing_marker

_V2_DIMS = "_ARRAY_DIMENSIONS"


def zarr_catalogue(node: "zarr.Array[Any] | zarr.Group", where: str) -> Catalogue:
    refuse_unfinished(node.attrs, where)
    if isinstance(node, zarr.Array):
        return Catalogue.of_one(_bare_source(node, where))

    arrays = dict(sorted(node.arrays()))
    if any(_dims(array) is None for array in arrays.values()):  # xarray cannot open such a group.
        candidates = [name for name, array in arrays.items() if could_be_data(array)]
        return Catalogue(
            list(arrays), candidates, lambda name: _bare_source(arrays[name], f"{where}/{name}")
        )

    stored = xr.open_dataset(
        node.store,  # type: ignore[arg-type]
        engine="zarr",
        group=node.path or None,
        decode_cf=False,
        consolidated=node.metadata.consolidated_metadata is not None,
        zarr_format=node.metadata.zarr_format,
    )
    for name, variable in stored.variables.items():
        if missing_marker(arrays[str(name)]) is None:
            variable.attrs.pop("_FillValue", None)
    return dataset_catalogue(
        decode_labels(stored),
        read=lambda array: ZarrArray(arrays[str(array.name)], f"{where}/{array.name}"),
    )


def _bare_source(array: "zarr.Array[Any]", where: str) -> Source:
    attrs = without_packing(array.attrs)
    for key in (_V2_DIMS, "coordinates"):
        attrs.pop(key, None)
    values, name, chunks = (
        ZarrArray(array, where),
        array.basename or None,
        array.shards or array.chunks,
    )
    return Source(values, _dims(array), attrs=attrs, name=name, chunks=chunks)


def _dims(array: "zarr.Array[Any]") -> tuple[str, ...] | None:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get(_V2_DIMS, ())
    return tuple(names) if len(names) == array.ndim and None not in names else None
