"""Reading from a server, and reporting its failures without their credentials."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dhmd_dask.errors import InputError

# fsspec warns of each retry with the whole URL and the request's headers, credentials included.
logging.getLogger("fsspec.http").addFilter(lambda record: record.levelno != logging.WARNING)


class OutageError(ConnectionError):
    """The server or the network failed. The file may be sound, so a job can resume."""


class RefusedError(InputError):
    """The server answered, but not with the file."""


def is_outage(error: Exception) -> bool:
    """Whether the machine or the network failed, and not the file."""
    from_system = isinstance(error, OSError) and (error.errno or 0) > 0
    return from_system or isinstance(error, ConnectionError | TimeoutError | PermissionError)


@contextmanager
def contacting(url: str, *, worked_before: bool = False) -> Iterator[None]:
    """Replace a driver's errors, whose text may repeat credentials. `url` must hold none."""
    try:
        yield
    except InputError, OutageError:
        raise
    except Exception as error:
        failure = _failure(url, error, worked_before)
        try:
            raise failure from None
        finally:
            failure.__context__ = None  # Dask sends the whole chain to the client.


def _failure(url: str, error: BaseException, worked_before: bool) -> Exception:
    if url.startswith("http"):  # fsspec reports most failures there as a missing file.
        error = error.__cause__ or error
    status = getattr(error, "status", None)
    reason = f"HTTP {status}" if status else type(error).__name__
    if worked_before or re.search("HTTP (408|429|5..)|(?i:connect)|Timeout|^OSError", reason):
        return OutageError(f"cannot reach {url} ({reason}); try again when its server answers")
    if reason in ("HTTP 404", "FileNotFoundError"):
        return RefusedError(f"cannot reach {url}, as it does not exist; check the URL")
    return RefusedError(
        f"cannot reach {url} ({reason}); check the URL, the endpoint and your credentials"
    )


class RangeReader(io.RawIOBase):
    """A remote file that ends at an outage. Its owner raises that, as a parser might hide it."""

    def __init__(self, url: str, size: int | None, fs: Any, path: str) -> None:
        self.outage: OutageError | None = None
        self._url, self._fs, self._path, self._position = url, fs, path, 0
        self._whole = fs.cat_file(path) if size is None else b""
        self._size = size or len(self._whole)

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._position + len(buffer), self._size)
        if start >= stop or self.outage:
            return 0
        try:
            with contacting(self._url, worked_before=True):
                content = self._whole or self._fetch(start, stop)
        except OutageError as outage:
            self.outage = outage
            return 0
        if len(content) > stop - start:  # Simple servers ignore the range.
            self._whole, content = content, content[start:stop]
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _fetch(self, start: int, stop: int) -> Any:
        if not self._url.startswith("http"):
            return self._fs.cat_file(self._path, start=start, end=stop)
        # Given the range itself, fsspec would download a whole file and then throw it away.
        headers = {**self._fs.kwargs.get("headers", {}), "Range": f"bytes={start}-{stop - 1}"}
        return self._fs.cat_file(self._path, headers=headers)
