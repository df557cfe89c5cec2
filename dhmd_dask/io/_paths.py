"""Paths, globs and URLs, and the files behind them."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeAlias
from urllib.parse import unquote, urlsplit

import fsspec

from dhmd_dask.errors import InputError
from dhmd_dask.io._extras import missing_driver

Location: TypeAlias = str | os.PathLike[str]

PARTIAL_SUFFIX = ".part"
# Other processes write to the same store, so a remembered listing would go stale.
STORAGE_OPTIONS = {"use_listings_cache": False}


def local_path(location: Location) -> Path | None:
    """The absolute path, which means the same on every worker; None for a remote URL."""
    text = os.fspath(location)
    if text.startswith("file://"):
        text = unquote(urlsplit(text).path)
    return None if "://" in text else Path(text).expanduser().resolve()


def shown(location: Location) -> str:
    """The location for a message: a URL loses its credentials and its query."""
    text = os.fspath(location)
    scheme, is_url, rest = text.partition("://")
    if not is_url:
        return text
    return f"{scheme}://{rest.partition('?')[0].rpartition('@')[2]}"


@dataclass(frozen=True)
class Place:
    """A file or folder, here or in an object store. It is cheap to send to a worker."""

    address: str
    """An absolute path or a URL."""
    shown: str

    @classmethod
    def of(cls, location: Location) -> Self:
        return cls(os.fspath(local_path(location) or location).rstrip("/") or "/", shown(location))

    def __repr__(self) -> str:  # Dask logs the arguments of a task that fails.
        return f"Place({self.shown!r})"

    def __truediv__(self, name: str) -> "Place":
        return self.extended(f"/{name}")

    def extended(self, ending: str) -> "Place":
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

    def open(self) -> Any:
        return self.fs.open(self.path, "rb")

    def read(self) -> bytes | None:
        try:
            return bytes(self.fs.cat_file(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, content: Any, scratch: "Place") -> None:
        """The file appears whole or not at all. No folder is made for it."""
        if scratch.local is None:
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
        listing = self.fs.ls(self.path, detail=False) if self.exists() else []
        return {PurePosixPath(path).name for path in listing if path.rstrip("/") != self.path}

    def files(self) -> dict[str, dict[str, Any]]:
        """The details of every file at or below here, by relative name."""
        fs, root = self._resolved()
        found = fs.find(root, detail=True)
        return {path.removeprefix(root).lstrip("/"): details for path, details in found.items()}

    def remove(self) -> None:
        if self.local and self.exists():
            self.fs.rm_file(self.path) if self.local.is_file() else self.fs.rm(self.path, True)
        elif not self.local and (paths := self.fs.find(self.path)):
            self.fs.rm(paths)


def matches(location: Location) -> list[Place]:
    """The files that a pattern with `*` names, with 9 before 10; else the location itself."""
    place = Place.of(location)
    if "*" not in place.shown or (place.local and place.exists()):
        return [place]
    with reaching(place):
        paths = place.fs.glob(place.path)
    if not paths:
        raise InputError(f"no file matches {place.shown}; check the pattern")
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), path))
    return [Place.of(path if place.local else place.fs.unstrip_protocol(path)) for path in paths]


def is_outage(error: Exception) -> bool:
    """Whether the machine or the network failed. The file may be sound, so a job can resume."""
    from_system = isinstance(error, OSError) and (error.errno or 0) > 0
    return from_system or isinstance(error, ConnectionError | TimeoutError | PermissionError)


@contextmanager
def reaching(place: Place) -> Iterator[None]:
    """Each store's driver has errors of its own, whose messages may repeat credentials."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if place.local:
            raise
        raise InputError(
            f"cannot reach {place.shown} ({type(error).__name__}); "
            "check the URL, the endpoint and your credentials"
        ) from None
