"""Paths and URLs."""

import os
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote, urlsplit

Location: TypeAlias = str | os.PathLike[str]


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
