"""The fast path: local zarr chunks, decoded from the mapped file into the caller's array.

zarr-python passes each chunk through two fresh `bytes` objects, and faulting in their pages costs
as much as decompressing. It also decodes a whole chunk for any part of it. Here a zstd chunk stays
open between regions, so that a thick one is decoded once.
"""

import math
import struct
from compression import zstd
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numcodecs
import numpy as np
from zarr.codecs import BytesCodec
from zarr.storage import LocalStore

from dhmd_dask.arrays import Array

type Index = tuple[int, ...]
type Streams = dict[Index, zstd.ZstdFile]

_DECODERS = {"zstd": numcodecs.Zstd, "blosc": numcodecs.Blosc}
_CANARY = np.frombuffer(b"\x9d\x1f\xc4\x6b\xe2\x37\x58\xa1", np.uint8)
_MOST_OPEN = 64


class Overlap(NamedTuple):
    """A chunk under a block, and where their common part lies in each."""

    index: Any
    in_block: tuple[Any, ...]
    in_chunk: tuple[Any, ...]


@dataclass(frozen=True)
class ChunkFiles:
    """An array whose chunks are local files of C-ordered numbers, plain or under one codec."""

    folder: Path
    metadata: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    codec: Any

    @classmethod
    def of(cls, array: Any) -> Self | None:
        """None if the array is remote, sharded, filtered or otherwise for zarr to handle."""
        is_numbers = array.dtype.kind in "biuf" and array.ndim
        if type(array.store) is not LocalStore or array.shards or array.filters or not is_numbers:
            return None
        if array.metadata.zarr_format == 2:
            plain = array.metadata.order == "C"
            names = [codec.codec_id for codec in array.compressors]
        else:
            serializer = array.serializer
            plain = isinstance(serializer, BytesCodec) and (
                array.dtype.itemsize == 1 or serializer == BytesCodec(endian="little")
            )
            plain = plain and array.dtype == array.dtype.newbyteorder("<")
            names = [codec.to_dict()["name"] for codec in array.compressors]
        if not plain or len(names) > 1 or not set(names) <= _DECODERS.keys():
            return None
        codec = _DECODERS[names[0]]() if names else None
        folder = array.store.root / array.path
        return cls(folder, array.metadata, array.chunks, np.dtype(array.dtype.str), codec)

    @property
    def can_stream(self) -> bool:
        """Whether all the chunks that one step along the first axis crosses can be open at once."""
        sizes = zip(self.metadata.shape[1:], self.shape[1:], strict=True)
        crossed = math.prod(-(-size // step) for size, step in sizes)
        return isinstance(self.codec, numcodecs.Zstd) and crossed <= _MOST_OPEN

    def read_into(self, block: Array, overlap: Overlap, streams: Streams) -> None:
        """A bad file raises ValueError."""
        index, target, in_chunk = overlap.index, block[overlap.in_block], overlap.in_chunk
        path = self.folder / self.metadata.encode_chunk_key(index)
        if not path.exists():
            target[...] = self.metadata.fill_value or 0
            return
        streaming = self.can_stream and len(target) < self.shape[0]
        shape = (len(target), *self.shape[1:]) if streaming else self.shape
        direct = target.shape == shape and target.flags.c_contiguous
        lines = target if direct else np.empty(shape, self.dtype)
        if streaming:
            self._stream(path, overlap, lines.reshape(-1).view(np.uint8), streams)
        else:
            self._whole(path, lines.reshape(-1).view(np.uint8))
        if not direct:
            target[...] = lines[:, *in_chunk[1:]] if streaming else lines[in_chunk]

    def _whole(self, path: Path, target: Array) -> None:
        if self.codec is None:
            with path.open("rb") as file:
                _require(file.readinto(target.data) == target.size and not file.read(1))
            return
        encoded = np.memmap(path, np.uint8, mode="c")
        # Blosc trusts the lengths in its header, and would read past the end of a short file.
        if isinstance(self.codec, numcodecs.Blosc):
            lengths = struct.unpack("<4xI4xI", encoded[:16].tobytes().ljust(16, b"\0"))
            _require(lengths == (target.size, encoded.size))
        # numcodecs does not say when it fills only the start of the buffer.
        tail = target[-_CANARY.size :]
        tail[:] = _CANARY[: tail.size]
        self.codec.decode(encoded, out=target)
        if np.array_equal(tail, _CANARY[: tail.size]):
            _require(len(self.codec.decode(encoded)) == target.size)

    def _stream(self, path: Path, overlap: Overlap, target: Array, streams: Streams) -> None:
        """With its last lines, a chunk is checked to its end."""
        index, rows, height = overlap.index, overlap.in_chunk[0], self.shape[0]
        line_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        if index not in streams:
            streams[index] = zstd.ZstdFile(path)
        stream = streams[index]
        last = rows.stop == min(height, self.metadata.shape[0] - index[0] * height)
        end = (height if last else rows.stop) * line_bytes
        try:
            stream.seek(rows.start * line_bytes)
            stream.readinto(target.data)
            _require(stream.seek(end + last) == end)
        except (zstd.ZstdError, EOFError) as error:
            raise ValueError(error) from error
        if last:
            streams.pop(index).close()


def _require(right_length: bool) -> None:
    if not right_length:
        raise ValueError("it has the wrong length")
