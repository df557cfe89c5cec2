"""NumPy's .npy files."""

import math
from functools import partial

import numpy as np
from numpy.lib import format as npy

from dhmd_dask.arrays import Array
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, parsing
from dhmd_dask.io.read.file_array import FileArray, RawLines, Region, require_length
from dhmd_dask.io.read.source import Source


def npy_catalogue(place: Place) -> Catalogue:
    with parsing(place.shown, "a NumPy array"), place.open() as file:
        is_first = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        lines = RawLines(place, file.tell(), shape[::-1] if fortran else shape, dtype)
    if not dtype.hasobject:
        require_length(place, lines.offset + math.prod(shape) * dtype.itemsize)
    values = FileArray(partial(_read, lines, fortran), place.shown, shape, dtype, place=place)
    return Catalogue.of_one(Source(values))


def _read(lines: RawLines, fortran: bool, region: Region) -> Array:
    if lines.place.local:
        return np.array(np.load(lines.place.local, mmap_mode="r")[region])
    return np.array(lines(region[::-1]).T if fortran else lines(region))
