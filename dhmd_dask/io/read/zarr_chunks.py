"""Whole zarr chunks, read from local files into NumPy buffers.

zarr-python passes each chunk through two fresh `bytes` objects, and faulting in their pages costs
as much as decompressing. NumPy asks the kernel for huge pages, so here numcodecs decodes straight
from the mapped file into the array that the caller gets.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BytesCodec
from zarr.storage import LocalStore

from dhmd_dask.arrays import Array

_DECODERS = {"zstd": numcodecs.Zstd, "blosc": numcodecs.Blosc}
_CANARY = np.frombuffer(b"\x9d\x1f\xc4\x6b\xe2\x37\x58\xa1", np.uint8)


@dataclass(frozen=True)
class ChunkFiles:
    """An array whose chunks are local files of C-ordered numbers, plain or under one codec."""

    folder: Path
    metadata: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    codec: Any

    @classmethod
    def of(cls, array: "zarr.Array[Any]") -> Self | None:
        """None if the array is remote, sharded, filtered or otherwise for zarr to handle."""
        if type(array.store) is not LocalStore or array.shards or array.filters:
            return None
        if array.metadata.zarr_format == 2:
            plain = array.order == "C"
            names = [codec.codec_id for codec in array.compressors]  # type: ignore[union-attr]
        else:
            serializer = array.serializer
            plain = isinstance(serializer, BytesCodec) and (
                array.dtype.itemsize == 1 or serializer == BytesCodec(endian="little")
            )
            plain = plain and array.dtype == array.dtype.newbyteorder("<")
            names = [codec.to_dict()["name"] for codec in array.compressors]  # type: ignore[union-attr]
        if not plain or len(names) > 1 or not set(names) <= _DECODERS.keys():
            return None
        codec = _DECODERS[names[0]]() if names else None
        folder = array.store.root.resolve() / array.path
        return cls(folder, array.metadata, array.chunks, np.dtype(array.dtype.str), codec)

    def path(self, index: tuple[int, ...]) -> Path:
        return self.folder / str(self.metadata.encode_chunk_key(index))

    def read_into(self, index: tuple[int, ...], chunk: Array) -> None:
        """Fill a C-contiguous array of the chunk's shape. A bad file raises ValueError."""
        target = chunk.reshape(-1).view(np.uint8)
        try:
            file = self.path(index).open("rb")
        except FileNotFoundError:
            fill = self.metadata.fill_value
            chunk[...] = 0 if fill is None else fill
            return
        with file:
            if self.codec is not None:
                self._decode(np.memmap(file, np.uint8, mode="c"), target)
            elif file.readinto(target.data) != target.size or file.read(1):
                raise ValueError("it has the wrong length")

    def _decode(self, encoded: Array, target: Array) -> None:
        # Blosc trusts the lengths in its header, and would read past the end of a short file.
        is_blosc = isinstance(self.codec, numcodecs.Blosc)
        if is_blosc and _blosc_lengths(encoded) != (target.size, encoded.size):
            raise ValueError("it has the wrong length")
        # numcodecs does not say when it fills only the start of the buffer.
        tail = target[-_CANARY.size :]
        tail[:] = _CANARY[: tail.size]
        self.codec.decode(encoded, out=target)
        maybe_short = np.array_equal(tail, _CANARY[: tail.size])
        if maybe_short and len(self.codec.decode(encoded)) != target.size:
            raise ValueError("it has the wrong length")


def _blosc_lengths(encoded: Array) -> tuple[int, ...]:
    """The decoded and encoded lengths that the header states."""
    return struct.unpack("<4xI4xI", encoded[:16].tobytes().ljust(16, b"\0"))
