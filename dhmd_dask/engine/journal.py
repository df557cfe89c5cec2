"""A record of each pass's result. The fit is a function of these, so replaying them resumes it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol
from zipfile import BadZipFile

from dhmd_dask.engine._records import from_bytes, to_bytes


class Shelf(Protocol):
    """Named files that are written whole or not at all."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, content: bytes) -> None: ...


@dataclass(frozen=True)
class _Journal:
    shelf: Shelf
    on_replay: Callable[[str], None]
    positions: Iterator[int] = field(default_factory=itertools.count)


_open: ContextVar[_Journal | None] = ContextVar("journal", default=None)


@contextmanager
def journal(shelf: Shelf, on_replay: Callable[[str], None]) -> Iterator[None]:
    """Keep passes on a shelf, which must only ever serve one input and one set of options."""
    token = _open.set(_Journal(shelf, on_replay))
    try:
        yield
    finally:
        _open.reset(token)


def journaled(label: str, compute: Callable[[], Any]) -> Any:
    book = _open.get()
    if book is None:
        return compute()
    name = f"{next(book.positions):03}-{label.replace(' ', '-')}.npz"
    # A machine that lost power may leave a record damaged. Its checksum then fails.
    with suppress(BadZipFile, EOFError, ValueError):
        if record := book.shelf.read(name):
            result = from_bytes(record)
            book.on_replay(label)
            return result
    result = compute()
    book.shelf.write(name, to_bytes(result))
    return result
