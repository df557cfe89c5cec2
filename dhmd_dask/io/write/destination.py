"""Where an output may go: it replaces nothing but an earlier output."""

import os
from collections.abc import Iterable
from pathlib import Path

from dhmd_dask.errors import InputError
from dhmd_dask.io._marks import STATUS, UNFINISHED, marks_of
from dhmd_dask.io._paths import Location, Place, matches, reaching


def check_destination(location: Location, overwrite: bool, inputs: Iterable[object]) -> Place:
    """Of `inputs`, only paths and URLs matter."""
    place = Place.of(location)
    for given in inputs:
        sources = matches(given) if isinstance(given, str | os.PathLike) else []
        for source in sources:
            if _contains(source, place) or _contains(place, source):
                raise InputError(
                    f"output {place.shown} is, holds or lies inside the input {source.shown}; "
                    "write somewhere else"
                )
    if place.local:
        folder = next(folder for folder in place.local.parents if folder.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(
                f"cannot write {place.shown}, as {folder} is no writable folder; choose another"
            )
    check_replaceable(place, overwrite)
    return place


def check_replaceable(place: Place, overwrite: bool) -> None:
    with reaching(place):
        if not place.exists():
            return
        marks = marks_of(place)
        is_empty = place.fs.isdir(place.path) and not place.names()
    if not marks and not is_empty:
        raise InputError(
            f"{place.shown} exists and holds something that dhmd did not write, so it is never "
            "overwritten; choose another name or remove it yourself"
        )
    if not overwrite and marks.get(STATUS) != UNFINISHED:
        raise InputError(
            f"{place.shown} exists; choose another name, or pass --overwrite (overwrite=True)"
        )


def _contains(outer: Place, inner: Place) -> bool:
    if outer.local and inner.local:
        return _holds(outer.local, inner.local)
    if outer.local or inner.local or type(outer.fs) is not type(inner.fs):
        return False
    return f"{inner.path}/".startswith(f"{outer.path}/")


def _holds(outer: Path, inner: Path) -> bool:
    # Names alone would miss a file system that ignores case.
    return outer.exists() and any(
        folder.exists() and folder.samefile(outer) for folder in (inner, *inner.parents)
    )
