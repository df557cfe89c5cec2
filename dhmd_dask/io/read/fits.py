"""FITS files. Each image extension is a variable, and so is each numeric column of a table."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, could_be_data, parsing
from dhmd_dask.io.read.file_array import FileArray, RawLines, Region
from dhmd_dask.io.read.fits_wcs import world_coordinates
from dhmd_dask.io.read.packing import unpacked
from dhmd_dask.io.read.source import Source, Values

_MOST_ROWS_OF_ONE_SPECTRUM = 8
_SIGNS_OF_A_SPECTRUM = ("COEFF0", "DC-FLAG", "WAT1_001", "BANDID1", "ARRAY1")


def fits_catalogue(place: Place) -> Catalogue:
    sources: dict[str, Source] = {}
    doubt = None
    with parsing(place.shown, "FITS"), _opened(place) as extensions:
        names = [extension.name for extension in extensions]
        for index, extension in enumerate(extensions):
            name = extension.name
            name = name if name and names.count(name) == 1 else f"{name or 'HDU'}{index}"
            if extension.is_image and extension.shape and all(extension.shape):
                sources[name] = _image(place, index, name, extension)
                doubt = doubt or _doubt(place, name, extension, extensions)
            elif extension.header.get("XTENSION") == "BINTABLE" and extension.header["NAXIS2"] > 1:
                for column, source in _columns(place, extension):
                    key = f"{name}/{column}" if column in (*sources, *names) else column
                    sources[key] = replace(source, name=key)
    candidates = [name for name, source in sources.items() if could_be_data(source.values)]
    return Catalogue(list(sources), candidates, lambda name, _: sources[name], doubt)


@contextmanager
def _opened(place: Place, *, raw: bool = False) -> Iterator[Any]:
    fits = import_extra("astropy.io.fits", "fits")
    options = {"memmap": False, "uint": True, "do_not_scale_image_data": raw}
    # astropy warns of every header that it mends. A short file fails when it is read.
    with (
        warnings.catch_warnings(action="ignore"),
        place.open() as stream,
        fits.open(place.local or stream, **options) as extensions,
    ):
        yield extensions


def _doubt(place: Place, name: str, image: Any, extensions: Any) -> str | None:
    """Why an image may not be a matrix of like readings."""
    is_spectral = any(key in image.header for key in _SIGNS_OF_A_SPECTRUM)
    if is_spectral and 1 < math.prod(image.shape[:-1]) <= _MOST_ROWS_OF_ONE_SPECTRUM:
        return (
            f"the rows of {place.shown} look like one spectrum's flux, errors and flags; "
            "stack the spectra into a store first"
        )
    if image.size < sum(other.size for other in extensions if not other.is_image):
        return f"most of {place.shown} is tables, and {name!r} may only describe them; give a cube"
    return None


def _dims(count: int) -> tuple[str, ...]:
    """FITS counts its axes from the fastest."""
    return tuple("xyz"[axis] if axis < 3 else f"axis{axis + 1}" for axis in range(count))[::-1]


def _image(place: Place, index: int, name: str, extension: Any) -> Source:
    shape, header, dims = extension.shape, extension.header, _dims(len(extension.shape))
    # astropy overlooks BLANK in unsigned images, and where it is 0.
    blank = header.get("BLANK") if header["BITPIX"] > 0 else None
    read = partial(_read, place, index, blank is not None)
    # What scaling does to the type shows only in a value. The last also shows a file cut short.
    last = (slice(-1, None),) * len(shape)
    dtype = (extension.section[last] if blank is None else read(last)).dtype.newbyteorder("=")
    tiles = tuple(map(int, getattr(extension, "tile_shape", ()))) or None
    values: Values = FileArray(read, name, shape, dtype, tiles, dims, place)
    if blank is not None:
        values = _unpacked(values, header.get("BSCALE"), header.get("BZERO"), blank)
    coords = world_coordinates(header, dims, shape)
    return Source(values, dims, coords, _units(header.get("BUNIT")), name)


def _columns(place: Place, table: Any) -> Iterator[tuple[str, Source]]:
    """astropy reads a table whole, so only its description of a row is used."""
    offset, row, sources = table.fileinfo()["datLoc"], table.columns.dtype, {}
    for column in table.columns:
        cell, start = row.fields[column.name][:2]
        if column.format.format in "BIJKED" and cell.itemsize:
            shape, dims = (table.header["NAXIS2"], *cell.shape), ("row", *_dims(cell.ndim))
            dtype = cell.base.newbyteorder(">")
            read = RawLines(place, offset + start, shape, dtype, table.header["NAXIS1"])
            values = FileArray(read, column.name, shape, dtype, None, dims, place)
            decoded = _unpacked(values, column.bscale, column.bzero, column.null)
            sources[column.name] = Source(decoded, dims, attrs=_units(column.unit))
    coords = {}
    if (time := sources.get("TIME")) and time.values.ndim == 1:
        coords["time"] = "row", time.values[(slice(None),)].astype(float), time.attrs
    return ((name, replace(s, coords=xr.Coordinates(coords))) for name, s in sources.items())


def _unpacked(values: Values, scale: Any, zero: Any, blank: Any) -> Values:
    scale, zero = (None if value is None else float(value) for value in (scale, zero))
    return unpacked(values, {"scale_factor": scale, "add_offset": zero, "_FillValue": blank})


def _units(unit: str | None) -> dict[Any, Any]:
    return {"units": unit} if unit else {}


def _read(place: Place, index: int, raw: bool, region: Region) -> Any:
    with _opened(place, raw=raw) as extensions:
        block = extensions[index].section[region]
    return np.asarray(block, block.dtype.newbyteorder("="))
