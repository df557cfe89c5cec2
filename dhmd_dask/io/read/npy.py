"""NumPy's .npy files."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib import format as npy

from dhmd_dask.arrays import Array
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, unreadable
from dhmd_dask.io.read.file_array import FileArray, Region
from dhmd_dask.io.read.source import Source


def npy_catalogue(place: Place) -> Catalogue:
    with place.open() as file:
        try:
            is_first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(file)
        except ValueError as error:
            raise unreadable(place.shown, "a NumPy array", error) from None
        body = _Body(place, file.tell(), shape, dtype, fortran)
    return Catalogue.of_one(Source(FileArray(body.read, place.shown, shape, dtype)))


@dataclass(frozen=True)
class _Body:
    place: Place
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool

    def read(self, region: Region) -> Array:
        if self.place.local:
            return np.array(np.load(self.place.local, mmap_mode="r")[region])
        order = slice(None, None, -1 if self.fortran else 1)
        (outer, *inner), rest = region[order], self.shape[order][1:]
        stride = math.prod(rest) * self.dtype.itemsize
        start, stop = (self.offset + stride * bound for bound in (outer.start, outer.stop))
        stored = self.place.fs.cat_file(self.place.path, start=start, end=stop)
        lines = np.frombuffer(stored, self.dtype)
        block = lines.reshape(outer.stop - outer.start, *rest)[:: outer.step, *inner]
        return np.array(block.T if self.fortran else block)
