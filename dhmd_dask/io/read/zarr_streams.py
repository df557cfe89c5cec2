"""Chunks that stay open between regions, so that thick ones are decoded once, a part at a time."""

import mmap

import numcodecs
import numpy as np
import zstandard

from dhmd_dask.arrays import Array
from dhmd_dask.io.read.zarr_chunks import ChunkFiles

_MOST_OPEN = 64


class ChunkStreams:
    """A line is one step along a chunk's first axis."""

    def __init__(self) -> None:
        self._open: dict[tuple[int, ...], tuple[mmap.mmap, zstandard.ZstdDecompressionReader]] = {}

    @staticmethod
    def hold(files: ChunkFiles, shape: tuple[int, ...]) -> bool:
        """Whether all the chunks that a line crosses can be open at once."""
        across = np.prod(np.ceil(np.divide(shape, files.shape)[1:]))
        suitable = isinstance(files.codec, numcodecs.Zstd) and hasattr(mmap, "MADV_DONTNEED")
        return suitable and bool(across <= _MOST_OPEN)

    def read_into(
        self, files: ChunkFiles, index: tuple[int, ...], line: int, lines: Array, *, last: bool
    ) -> None:
        """With its `last` lines a chunk is checked to its end. A bad file raises ValueError."""
        if index not in self._open or self._open[index][1].tell() > _offset(files, line):
            # Decoding from a map spares two copies of the file.
            with files.path(index).open("rb") as file:
                pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            decoder = zstandard.ZstdDecompressor()
            self._open[index] = (
                pages,
                decoder.stream_reader(memoryview(pages), read_across_frames=True),
            )
        (pages, stream), target = self._open[index], lines.reshape(-1).view(np.uint8)
        end = _offset(files, files.shape[0] if last else line + len(lines))
        try:
            stream.seek(_offset(files, line))
            stream.readinto(target.data)
            if stream.seek(end + last) != end:
                raise ValueError("it has the wrong length")
        except zstandard.ZstdError as error:
            raise ValueError(error) from error
        pages.madvise(mmap.MADV_DONTNEED)  # Or Dask would count them as the worker's memory.
        if last:
            del self._open[index]

    def close(self) -> None:
        self._open.clear()


def _offset(files: ChunkFiles, line: int) -> int:
    return line * files.dtype.itemsize * int(np.prod(files.shape[1:]))
