"""FITS images and cubes. Each image extension is a variable."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, unreadable
from dhmd_dask.io.read.file_array import FileArray, Region
from dhmd_dask.io.read.source import Source


def fits_catalogue(place: Place) -> Catalogue:
    import_extra("astropy.io.fits", "fits")
    sources: dict[str, Source] = {}
    try:
        with _opened(place) as extensions:
            names = [extension.name for extension in extensions]
            for index, extension in enumerate(extensions):
                if extension.is_image and extension.shape and all(extension.shape):
                    name = extension.name
                    name = name if name and names.count(name) == 1 else f"{name or 'HDU'}{index}"
                    sources[name] = _source(place, index, name, extension)
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise unreadable(place.shown, "FITS", error) from None
    return Catalogue.of(sources)


@contextmanager
def _opened(place: Place) -> Iterator[Any]:
    fits = import_extra("astropy.io.fits", "fits")
    # astropy warns of every header that it mends. A short file fails when it is read.
    with (
        warnings.catch_warnings(action="ignore"),
        place.open() as stream,
        fits.open(place.local or stream, memmap=False) as extensions,
    ):
        yield extensions


def _source(place: Place, index: int, name: str, extension: Any) -> Source:
    shape, header = extension.shape, extension.header
    # FITS counts its axes from the fastest.
    dims = tuple("xyz"[axis] if axis < 3 else f"axis{axis + 1}" for axis in range(len(shape)))[::-1]
    # What scaling does to the type shows only in a value. The last also shows a file cut short.
    dtype = extension.section[(slice(-1, None),) * len(shape)].dtype.newbyteorder("=")
    tiles = tuple(map(int, getattr(extension, "tile_shape", ()))) or None
    values = FileArray(partial(_read, place, index, dtype), name, shape, dtype, tiles, dims=dims)
    attrs = {"units": header["BUNIT"]} if header.get("BUNIT") else {}
    return Source(values, dims, _coordinates(header, dims, shape), attrs, name)  # type: ignore[arg-type]


def _coordinates(header: Any, dims: tuple[str, ...], shape: tuple[int, ...]) -> xr.Coordinates:
    """The spectral axis in the header's unit, and the whole world coordinate system as text."""
    try:
        wcs = import_extra("astropy.wcs", "fits").WCS(header)
    except (ValueError, KeyError, MemoryError):  # wcslib's ways to reject a header.
        return xr.Coordinates()
    if not any(wcs.wcs.ctype):
        return xr.Coordinates()
    coords: dict[str, Any] = {"wcs": ((), 0, {"header": wcs.to_header_string()})}
    if wcs.has_spectral and (axis := wcs.wcs.spec) < len(dims):
        dim, pixels = dims[-1 - axis], np.arange(shape[-1 - axis])
        world = wcs.spectral.pixel_to_world_values(pixels) * wcs.wcs.cunit[axis]
        units = import_extra("astropy.units", "fits")
        unit = units.Unit(header.get(f"CUNIT{axis + 1}", ""), parse_strict="silent")
        world = world.to(unit) if world.unit.is_equivalent(unit) else world
        coords[dim] = dim, world.value, {"units": str(world.unit), "long_name": wcs.wcs.ctype[axis]}
    return xr.Coordinates(coords)


def _read(place: Place, index: int, dtype: np.dtype[Any], region: Region) -> Any:
    with _opened(place) as extensions:
        return extensions[index].section[region].astype(dtype, copy=False)
