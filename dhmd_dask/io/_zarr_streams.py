"""Chunks that stay open between regions, so that thick ones are decoded once, a part at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numcodecs
import numpy as np
import zstandard

from dhmd_dask.arrays import Array
from dhmd_dask.io._zarr_chunks import ChunkFiles

_MOST_OPEN = 64
_SKIPPED_AT_ONCE = 2**22


class ChunkStreams:
    def __init__(self, files: ChunkFiles) -> None:
        self._files = files
        self._open: dict[tuple[int, ...], BinaryIO] = {}
        self._line_bytes = files.dtype.itemsize * int(np.prod(files.shape[1:]))

    @property
    def unfinished(self) -> list[tuple[int, ...]]:
        return list(self._open)

    def serves(self, index: tuple[int, ...], first_line: int) -> bool:
        """Whether this chunk can be read onward to this line of its first axis."""
        if index in self._open:
            return self._open[index].tell() <= first_line * self._line_bytes
        is_zstd = isinstance(self._files.codec, numcodecs.Zstd)
        return is_zstd and len(self._open) < _MOST_OPEN and self._files.path(index).exists()

    def read_into(self, index: tuple[int, ...], first_line: int, lines: Array) -> None:
        """A bad file raises ValueError."""
        if index not in self._open:
            file = self._files.path(index).open("rb")
            self._open[index] = zstandard.ZstdDecompressor().stream_reader(
                file, read_across_frames=True
            )
        stream, target = self._open[index], lines.reshape(-1).view(np.uint8)
        with _as_value_error():
            stream.seek(first_line * self._line_bytes)
            if stream.readinto(target.data) != target.size:  # type: ignore[attr-defined]
                raise ValueError("it has the wrong length")
        if first_line + len(lines) == self._files.shape[0]:
            self.finish(index)

    def finish(self, index: tuple[int, ...]) -> None:
        """Decode the rest, since only its end shows whether a chunk was whole."""
        with self._open.pop(index) as stream, _as_value_error():
            while stream.read(_SKIPPED_AT_ONCE):
                pass
            if stream.tell() != self._files.shape[0] * self._line_bytes:
                raise ValueError("it has the wrong length")

    def close(self) -> None:
        for stream in self._open.values():
            stream.close()


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
