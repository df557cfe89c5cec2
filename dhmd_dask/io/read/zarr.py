"""zarr groups and bare arrays."""

import base64
import json
import struct
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import zarr
from zarr.storage import LocalStore

from dhmd_dask.errors import InputError
from dhmd_dask.io._marks import ATTRIBUTES_FILE, refuse_unfinished
from dhmd_dask.io._paths import STORAGE_OPTIONS, Place, reaching
from dhmd_dask.io.read.catalogue import Catalogue
from dhmd_dask.io.read.cf import cf_catalogue
from dhmd_dask.io.read.packing import OWN_FILL, declared_fill, marks_gap
from dhmd_dask.io.read.source import Source
from dhmd_dask.io.read.zarr_array import ZarrArray

_V2_DIMS = "_ARRAY_DIMENSIONS"


def open_zarr_node(place: Place, *, staged: bool = False) -> zarr.Array[Any] | zarr.Group:
    if place.local and not place.exists():
        raise InputError(f"{place.shown} does not exist; check the path")
    attributes = (place / ATTRIBUTES_FILE).read()
    with reaching(place):
        try:
            if not staged:
                refuse_unfinished(json.loads(attributes or "{}"), place.shown, place.address)
            options = None if place.local else STORAGE_OPTIONS
            return zarr.open(place.local or place.address, mode="r", storage_options=options)
        except InputError:
            raise
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError) as error:
            # The library's own message may repeat a URL with its credentials.
            raise InputError(
                f"cannot open {place.shown} as a zarr store ({type(error).__name__}); give the "
                "folder that holds zarr.json, .zgroup or .zarray, or files by a pattern with *"
            ) from None


def zarr_catalogue(node: zarr.Array[Any] | zarr.Group, where: str) -> Catalogue:
    refuse_unfinished(node.attrs, where)
    if isinstance(node, zarr.Array):
        name = node.basename or "data"
        bare = cf_catalogue({name: _source(node, where, node.basename or None)}, {}, _watched)
        return replace(bare, candidates=[name])
    arrays = {p: a for p, a in node.members(max_depth=None) if isinstance(a, zarr.Array)}
    stored = {path: _source(arrays[path], f"{where}/{path}", path) for path in sorted(arrays)}
    return cf_catalogue(stored, node.attrs, partial(_watched, stored=stored.values()))


def _source(array: zarr.Array[Any], where: str, name: str | None) -> Source:
    attrs: dict[Any, Any] = {**array.attrs, **_fills(array)}
    in_attrs = attrs.pop(_V2_DIMS, ())
    names: Any = getattr(array.metadata, "dimension_names", None) or in_attrs
    dims = tuple(names) if len(names) == array.ndim and None not in names else None
    if isinstance(array.store, LocalStore) and not array.store.root.is_absolute():
        # A worker may have been started in another folder.
        store = LocalStore(array.store.root.resolve(), read_only=True)
        array = zarr.open_array(store, path=array.path, mode="r")
    chunks = array.shards or array.chunks
    return Source(ZarrArray.of(array, where), dims, attrs=attrs, name=name, chunks=chunks)


def _watched(source: Source, role: str, stored: Iterable[Source] = ()) -> Source:
    array = source.values
    assert isinstance(array, ZarrArray)
    if role != "data" or marks_gap(array.fill, array.dtype, source.attrs):
        return replace(source, values=array.watched())
    others = (other.values for other in stored if other is not source)
    weights = [other for other in others if other.shape == array.shape and other.dtype.kind == "f"]
    return replace(source, values=replace(array.watched(), is_data=True, weights=weights))


def _fills(array: zarr.Array[Any]) -> dict[str, Any]:
    """In format 2, xarray stores `_FillValue` as the array's own."""
    fill = declared_fill(array.fill_value)
    marker: Any = array.attrs.get("_FillValue", fill if array.metadata.zarr_format == 2 else None)
    if isinstance(marker, str) and marker.endswith("=") and array.dtype.kind == "f":
        marker = struct.unpack("<d", base64.b64decode(marker))[0]  # As xarray writes a float.
    return {"_FillValue": marker, OWN_FILL: fill}
