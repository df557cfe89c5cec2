"""A NetCDF file, opened with nothing decoded."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place, is_outage


@contextmanager
def open_netcdf(place: Place) -> Iterator[xr.Dataset]:
    if place.local is None:  # The netCDF4 library reads only paths.
        import_extra("h5netcdf", "hdf5")
    with ExitStack() as stack:
        source = place.local or stack.enter_context(place.open())
        try:
            engine = "netcdf4" if place.local else None
            stored = xr.open_dataset(source, engine=engine, decode_cf=False, cache=False)
        except (OSError, RuntimeError, ValueError) as error:
            if is_outage(error):
                raise
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise InputError(
                f"cannot open {place.shown} as NetCDF ({reason}); give a whole NetCDF file, a zarr "
                "folder, or a file ending in .h5, .npy, .fits, .csv or .parquet"
            ) from None
        with stored:
            yield stored
