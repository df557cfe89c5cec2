"""Where an output may go: it replaces nothing but an earlier output."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from dhmd_dask.errors import InputError
from dhmd_dask.io._marks import ATTRIBUTES_FILE, ROOT_FILES, STATUS, UNFINISHED, VARIABLES
from dhmd_dask.io._paths import Location, Place, matches, reaching
from dhmd_dask.io._remote import RefusedError
from dhmd_dask.io.read.netcdf import open_groups

_BESIDE_CHUNKS = (".zarray", ".zattrs", ".DS_Store", "")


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


def marks_of(place: Place) -> Mapping[Any, Any]:
    """The attributes of an output of ours that has gained nothing since; otherwise none."""
    try:
        if place.fs.isfile(place.path):
            with open_groups(place) as groups:
                attrs = groups["/"].attrs
                contents = {*map(str, groups["/"].variables), *groups} - {"/"}
        else:
            attrs = dict(json.loads((place / ATTRIBUTES_FILE).read() or "{}"))
            contents = _folder_contents(place) if STATUS in attrs else set()
    except RefusedError:
        raise
    except ValueError, TypeError:
        return {}
    ours = STATUS in attrs and contents <= set(str(attrs.get(VARIABLES)).split("/"))
    return attrs if ours else {}


def stored_summary(path: Location) -> dict[str, Any]:
    """The attributes that the result had before it was written."""
    attrs = marks_of(Place.of(path))
    return {name: value for name, value in attrs.items() if not name.startswith("dhmd_")}


def _folder_contents(place: Place) -> set[str]:
    """Its names, and the path of any deeper file that is no part of a zarr array."""
    zarray = cache(lambda array: json.loads((place / array / ".zarray").read() or "{}"))
    inner = (name.split("/", 1) for name in place.files() if "/" in name)
    deeper = {
        f"{array}/{name}"
        for array, name in inner
        if name not in _BESIDE_CHUNKS and not _is_chunk(name, zarray(array))
    }
    return (place.names() | deeper) - {*ROOT_FILES, ".DS_Store"}


def _is_chunk(name: str, zarray: Mapping[str, Any]) -> bool:
    """An unfinished copy has no metadata yet, so there any name of numbers counts."""
    if not re.fullmatch(r"\d+(\.\d+)*", name):
        return False
    index, shape, chunks = name.split("."), zarray.get("shape") or [1], zarray.get("chunks") or [1]
    is_inside = all(
        int(i) * step < size for i, step, size in zip(index, chunks, shape, strict=False)
    )
    return not zarray or (len(index) == len(shape) and is_inside)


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
