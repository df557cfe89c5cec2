"""Chunks that stay open between regions, so that thick ones are decoded once, a part at a time."""

import numcodecs
import numpy as np
import zstandard

from dhmd_dask.arrays import Array
from dhmd_dask.io._zarr_chunks import ChunkFiles

_MOST_OPEN = 64


class ChunkStreams:
    """A line is one step along a chunk's first axis."""

    def __init__(self) -> None:
        self._open: dict[tuple[int, ...], zstandard.ZstdDecompressionReader] = {}

    @staticmethod
    def hold(files: ChunkFiles, shape: tuple[int, ...]) -> bool:
        """Whether all the chunks that a line crosses can be open at once."""
        across = np.prod(np.ceil(np.divide(shape, files.shape)[1:]))
        return isinstance(files.codec, numcodecs.Zstd) and bool(across <= _MOST_OPEN)

    def read_into(
        self, files: ChunkFiles, index: tuple[int, ...], line: int, lines: Array, *, last: bool
    ) -> None:
        """With its `last` lines a chunk is checked to its end. A bad file raises ValueError."""
        if index in self._open and self._open[index].tell() > _offset(files, line):
            self._open.pop(index).close()
        if index not in self._open:
            self._open[index] = zstandard.ZstdDecompressor().stream_reader(
                files.path(index).open("rb", buffering=0), read_across_frames=True
            )
        stream, target = self._open[index], lines.reshape(-1).view(np.uint8)
        end = _offset(files, files.shape[0] if last else line + len(lines))
        try:
            stream.seek(_offset(files, line))
            stream.readinto(target.data)
            if stream.seek(end + last) != end:
                raise ValueError("it has the wrong length")
        except zstandard.ZstdError as error:
            raise ValueError(error) from error
        if last:
            self._open.pop(index).close()

    def close(self) -> None:
        for stream in self._open.values():
            stream.close()


def _offset(files: ChunkFiles, line: int) -> int:
    return line * files.dtype.itemsize * int(np.prod(files.shape[1:]))
