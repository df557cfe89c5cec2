"""The saved model: a plain zarr group with a format version."""

from collections.abc import Iterable
from pathlib import Path

import xarray as xr
import zarr

from dhmd_dask.errors import InputError
from dhmd_dask.io._labels import decode_labels, forget_storage
from dhmd_dask.io._marks import MARKS
from dhmd_dask.io._paths import Location, Place, shown
from dhmd_dask.io.read.zarr import open_zarr_node
from dhmd_dask.io.write.dataset import marked
from dhmd_dask.io.write.destination import check_destination
from dhmd_dask.io.write.staging import staged
from dhmd_dask.io.write.zarr import write_zarr

FORMAT_VERSION = 2
_FORMAT = "dhmd_model_format"


def check_model_output(
    path: Location, *, overwrite: bool = False, inputs: Iterable[object] = ()
) -> None:
    """Refuse a place to save a model before any work is done."""
    _destination(path, overwrite, inputs)


def save_model(dataset: xr.Dataset, path: Location, *, overwrite: bool = False) -> None:
    with staged(_destination(path, overwrite, ()), overwrite) as stage:
        model = marked(dataset.assign_attrs({_FORMAT: FORMAT_VERSION}), stage, netcdf=False)
        write_zarr(model, stage.new, stage.folder, {})


def is_model(output: xr.Dataset) -> bool:
    return _FORMAT in output.attrs


def model_format(model: xr.Dataset) -> int:
    """Of a dataset from `load_model`."""
    return int(model.attrs.get(_FORMAT, FORMAT_VERSION))


def load_model(path: Location) -> xr.Dataset:
    """The dataset that `save_model` was given, in memory. An older format stays marked as such."""
    node, where = open_zarr_node(Place.of(path)), shown(path)
    version = node.attrs.get(_FORMAT)
    if not isinstance(node, zarr.Group) or not isinstance(version, int):
        raise InputError(f"{where} is not a saved model; make one with dhmd fit or Denoiser.save")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{where} is a model of format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}; upgrade dhmd-dask"
        )
    try:
        stored = xr.open_zarr(node.store, chunks=None, decode_cf=False, consolidated=False).load()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"the model {where} is corrupt ({error}); save it again") from error
    model = forget_storage(decode_labels(stored))
    for key in (_FORMAT, *MARKS):
        model.attrs.pop(key, None)
    return model if version == FORMAT_VERSION else model.assign_attrs({_FORMAT: version})


def _destination(path: Location, overwrite: bool, inputs: Iterable[object]) -> Place:
    if Path(path).suffix == ".nc":
        raise InputError(f"a model is a zarr store, so {shown(path)} should end in .zarr")
    return check_destination(path, overwrite, inputs)
