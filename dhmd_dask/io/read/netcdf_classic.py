"""Where the variables of a NetCDF-3 file lie, by the classic format's specification.

netCDF4 reads zeros past the end of a short file, and SciPy reads a remote file whole. Neither
tells a variable's offset, which is what it takes to notice the first and avoid the second.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.file_array import FileArray, RawLines, require_length
from dhmd_dask.io.read.source import Source

_TYPES = ("", "i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8")
_WIDTHS = {b"CDF\x01": (4, 4), b"CDF\x02": (4, 8), b"CDF\x05": (8, 8)}
"""The bytes in a count and in an offset."""
_LONGEST_ITEM = 2**26


def read_classic_header(place: Place) -> tuple[dict[str, Source], dict[str, Any]] | None:
    """The variables and global attributes, or None for another format. A short file is refused."""
    with place.open() as stream:
        if (widths := _WIDTHS.get(stream.read(4))) is None:
            return None
        header = _Header(stream, *widths)
        n_records = header.count()
        dims = list(header.named(header.count).items())
        attrs, variables = header.named(header.value), header.named(header.variable)

    lengths = {name: [dims[i][1] for i in variable[0]] for name, variable in variables.items()}
    # Variables along the unlimited dimension, whose length is given as 0, take turns in the file.
    in_a_record = {
        name: math.prod(shape[1:]) * variables[name][2].itemsize
        for name, shape in lengths.items()
        if shape[:1] == [0]
    }
    record = sum(size + -size % 4 * (len(in_a_record) > 1) for size in in_a_record.values())
    stored = {}
    for name, (dim_ids, own, dtype, offset) in variables.items():
        shape = tuple(length or n_records for length in lengths[name])
        skipped = (n_records - 1) * (record - in_a_record[name]) if name in in_a_record else 0
        if size := math.prod(shape) * dtype.itemsize:
            require_length(place, offset + size + skipped)
        names = tuple(dims[i][0] for i in dim_ids)
        read = RawLines(place, offset, shape, dtype, record if skipped else None)
        values = FileArray(read, name, shape, dtype, None, names, place)
        stored[name] = Source(values, names, attrs=own, name=name)
    return stored, attrs


@dataclass(frozen=True)
class _Header:
    stream: Any
    count_width: int
    offset_width: int

    def count(self) -> int:
        return int.from_bytes(self._bytes(self.count_width))

    def named(self, item: Callable[[], Any]) -> dict[str, Any]:
        self._bytes(4)  # The list's tag.
        return {self._bytes(self.count()).decode(): item() for _ in range(self.count())}

    def value(self) -> Any:
        dtype = self._dtype()
        content = self._bytes(self.count() * dtype.itemsize)
        if dtype.kind == "S":
            return content.rstrip(b"\0").decode(errors="replace")
        return np.frombuffer(content, dtype).astype(dtype.newbyteorder("=")).squeeze()[()]

    def variable(self) -> tuple[list[int], dict[str, Any], np.dtype[Any], int]:
        dim_ids = [self.count() for _ in range(self.count())]
        attrs, dtype, _size = self.named(self.value), self._dtype(), self.count()
        return dim_ids, attrs, dtype, int.from_bytes(self._bytes(self.offset_width))

    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(">" + _TYPES[int.from_bytes(self._bytes(4))])

    def _bytes(self, count: int) -> bytes:
        """Every item is padded to a multiple of four bytes."""
        content: bytes = self.stream.read(min(count + -count % 4, _LONGEST_ITEM))
        if len(content) < count:
            raise EOFError
        return content[:count]
