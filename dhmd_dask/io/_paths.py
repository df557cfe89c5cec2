"""Paths, globs and URLs, and the files behind them."""

import glob
import gzip
import io
import os
import re
import shutil
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import unquote

import fsspec

from dhmd_dask.errors import InputError, without_credentials
from dhmd_dask.io._extras import missing_driver
from dhmd_dask.io._remote import RangeReader, contacting

type Location = str | os.PathLike[str]
type Version = tuple[int | None, str | None]
"""A file's size, and its ETag or time of modification."""

PARTIAL_SUFFIX = ".part"
# Other processes write to the same store, so a remembered listing would go stale.
STORAGE_OPTIONS = {"use_listings_cache": False}
_SIGNS_OF_CHANGE = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "updated")
_REQUEST_BYTES, _REQUESTS_AT_ONCE = 2**20, 32


def local_path(location: Location) -> Path | None:
    """The absolute path, which means the same on every worker; None for a remote URL."""
    text = os.fspath(location)
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://").removeprefix("localhost"))
    if "://" in text:
        return None
    # Path.expanduser fails on a name such as ~a.csv.
    path = Path(os.path.expanduser(text))  # noqa: PTH111
    return path.absolute() if path.is_fifo() else path.resolve()  # /dev/fd/3 may lead to no name.


def shown(location: Location) -> str:
    """The location for a message: a URL loses its credentials and its query."""
    text = os.fspath(location)
    is_remote = "://" in text and not text.startswith("file://")
    return without_credentials(re.sub(r"\s", "%20", text)) if is_remote else text


@dataclass(frozen=True)
class Place:
    """A file or folder, here or in an object store. It is cheap to send to a worker."""

    address: str
    """An absolute path or a URL."""
    shown: str
    version: Version | None = None
    """As it was when the file was pinned."""

    @classmethod
    def of(cls, location: Location) -> Self:
        address = os.fspath(local_path(location) or location)
        return cls(address if "?" in address else address.rstrip("/") or "/", shown(location))

    def __repr__(self) -> str:  # Dask logs the arguments of a task that fails.
        return f"Place({self.shown!r})"

    def __truediv__(self, name: str) -> Place:
        return self.extended(f"/{name}")

    def extended(self, ending: str) -> Place:
        return Place(self.address + ending, self.shown.rstrip("/") + ending)

    @property
    def local(self) -> Path | None:
        return None if "://" in self.address else Path(self.address)

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.shown.lower()).suffixes

    @property
    def fs(self) -> Any:
        return self._resolved()[0]

    @property
    def path(self) -> str:
        """As `fs` names it."""
        return self._resolved()[1]

    def _resolved(self) -> tuple[Any, str]:
        if self.local:
            return fsspec.filesystem("file"), self.address
        try:
            fs, path = fsspec.url_to_fs(self.address, **STORAGE_OPTIONS)
        except ImportError as error:
            raise missing_driver(self.shown, error) from None
        return fs, path

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_folder(self) -> bool:
        if self.shown.startswith(("http://", "https://")):  # A web server does not tell.
            return ".zarr/" in f"{self.shown.lower()}/"
        with reaching(self):
            return bool(self.fs.isdir(self.path))

    def pinned(self) -> Place:
        """The file as it is now, for `require_unchanged`."""
        with reaching(self, worked_before=self.version is not None):
            return replace(self, version=version_of(self.fs.info(self.path)))

    def require_unchanged(self) -> None:
        if self.pinned() != self:
            raise changed(self.shown)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A binary stream, decompressed if the name ends in .gz."""
        remote = None
        if not self.local:
            size, _ = self.version or self.pinned().version or (None, None)
            remote = RangeReader(self.shown, size, *self._resolved())
        try:
            with io.BufferedReader(remote or io.FileIO(self.address), _REQUEST_BYTES) as stream:
                yield gzip.GzipFile(fileobj=stream) if self.suffixes[-1:] == [".gz"] else stream
        except Exception as error:
            # If h5py's frames still hold a stream that it failed to open, it crashes at the exit.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            if remote and remote.outage:
                raise remote.outage from None

    def read(self) -> bytes | None:
        with reaching(self):
            try:
                return bytes(self.fs.cat_file(self.path))
            except FileNotFoundError, NotADirectoryError:
                return None

    def write(self, content: Any, scratch: Place) -> None:
        """The file appears whole or not at all. No folder is made for it."""
        if scratch.local is None:
            with reaching(self):
                self.fs.pipe_file(self.path, bytes(content))
            return
        partial = scratch.local / f"{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        try:
            partial.write_bytes(content)
            partial.replace(self.address)
        finally:
            partial.unlink(missing_ok=True)

    def make_folder(self) -> None:
        if self.local:  # Object stores have no folders.
            self.local.mkdir(parents=True, exist_ok=True)

    def names(self) -> set[str]:
        """What a folder holds."""
        with reaching(self):
            listing = self.fs.ls(self.path, detail=False) if self.exists() else []
        return {PurePosixPath(path).name for path in listing if path.rstrip("/") != self.path}

    def files(self) -> dict[str, dict[str, Any]]:
        """The details of every file at or below here, by relative name."""
        with reaching(self):
            fs, root = self._resolved()
            found = fs.find(root, detail=True)
        return {path.removeprefix(root).lstrip("/"): details for path, details in found.items()}

    def remove(self) -> None:
        if self.local is None:
            self.for_each(self.fs.rm_file, self.files())
        elif self.local.is_dir():
            shutil.rmtree(self.local)
        else:
            self.local.unlink(missing_ok=True)

    def for_each(self, action: Callable[[str], Any], names: Iterable[str]) -> None:
        """Act on the path of each file. fsspec's own `rm` and `copy` read [ ] and ? as patterns."""
        root = self.path
        with reaching(self), ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(action, (f"{root}/{name}" if name else root for name in names)))


def matches(location: Location) -> list[Place]:
    """The files that a pattern names, else the location itself.

    Names often hold [ ] or ?, so these are wildcards only if nothing matches them as they stand.
    """
    place = Place.of(location)
    if "*" not in place.shown or (place.local and place.exists()):
        return [place]
    with reaching(place):
        paths = place.fs.glob("*".join(map(glob.escape, place.path.split("*"))))
        paths = paths or place.fs.glob(place.path)
    if not PurePosixPath(place.path).name.startswith("."):  # As in a shell: macOS leaves ._a.nc.
        paths = [path for path in paths if not PurePosixPath(path).name.startswith(".")]
    if not paths:
        raise InputError(f"no file matches {place.shown}; check the pattern")
    paths.sort(key=natural_order)
    return [Place.of(path if place.local else place.fs.unstrip_protocol(path)) for path in paths]


def natural_order(name: str) -> str:
    """A sort key that puts 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name)


def version_of(details: dict[str, Any]) -> Version:
    signs = (str(details[key]) for key in _SIGNS_OF_CHANGE if key in details)
    return details.get("size"), next(signs, None)


def changed(where: str) -> InputError:
    return InputError(f"{where} was changed while it was in use; start again once it is final")


def reaching(place: Place, *, worked_before: bool = False) -> AbstractContextManager[None]:
    """Report the failures of a remote place in one line."""
    return nullcontext() if place.local else contacting(place.shown, worked_before=worked_before)
