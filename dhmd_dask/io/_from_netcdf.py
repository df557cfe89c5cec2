"""NetCDF files."""

from pathlib import Path

import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io._catalogue import Catalogue
from dhmd_dask.io._from_xarray import dataset_catalogue
from dhmd_dask.io._portable import decode_labels
from dhmd_dask.io._staging import refuse_unfinished


def netcdf_catalogue(path: Path, where: str) -> Catalogue:
    try:
        stored = xr.open_dataset(path, engine="netcdf4", decode_cf=False, cache=False)
    except (OSError, RuntimeError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"cannot open {where} as NetCDF ({reason}); give a whole NetCDF file or a zarr folder"
        ) from error
    with stored:  # xarray opens the file again for each process that reads from it.
        refuse_unfinished(stored.attrs, where)
        for variable in stored.variables.values():
            # A fill value of NaN needs no decoding, which would copy every block.
            fill = variable.attrs.get("_FillValue")
            if fill != fill:
                del variable.attrs["_FillValue"]
        return dataset_catalogue(decode_labels(stored))
