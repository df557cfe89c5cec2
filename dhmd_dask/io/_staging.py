"""An output appears whole or not at all, and replaces nothing but an earlier output."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr
import zarr

from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Location, local_path, shown

STATUS = "dhmd_status"
COMPLETE = "complete"
UNFINISHED = "unfinished"
VARIABLES = "dhmd_variables"
_STAGE_SUFFIX = ".dhmd-unfinished"
_METADATA_FILES = {".zgroup", ".zattrs", ".zmetadata", ".DS_Store"}


def refuse_unfinished(attrs: Mapping[Any, Any], where: str) -> None:
    if attrs.get(STATUS) == UNFINISHED:
        raise _unfinished(where)


def refuse_staged(path: Path, where: str) -> None:
    if any(part.endswith(_STAGE_SUFFIX) for part in path.parts):
        raise _unfinished(where)


def _unfinished(where: str) -> InputError:
    return InputError(f"{where} is an output that was never finished; delete it and run again")


def check_destination(location: Location, overwrite: bool, inputs: Iterable[object]) -> Path:
    """The absolute path of an output, if it is safe to write there."""
    path, where = local_path(location), shown(location)
    if path is None:
        raise InputError(f"cannot write to the URL {where}; give a local path")
    for given in inputs:
        source = local_path(given) if isinstance(given, str | os.PathLike) else None
        if source is not None and (_contains(source, path) or _contains(path, source)):
            raise InputError(
                f"output {where} is, holds or lies inside the input {given}; write somewhere else"
            )
    folder = _nearest_existing(path.parent)
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {where}, as {folder} is no writable folder; choose another")
    if path.exists():
        if not _is_ours(path):
            raise InputError(
                f"{where} exists and holds something that dhmd did not write, so it is never "
                "overwritten; choose another name or remove it yourself"
            )
        if not overwrite:
            raise InputError(
                f"{where} exists; choose another name, or pass --overwrite (overwrite=True)"
            )
    return path


@contextmanager
def staged(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a place to write beside `path`, and move it there if nothing goes wrong."""
    stage = Path(tempfile.mkdtemp(_STAGE_SUFFIX, f"{path.name}.", _nearest_existing(path.parent)))
    new, old = stage / "new", stage / "old"
    try:
        yield new
        check_destination(path, overwrite, ())  # Much can change during a long write.
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or (path.exists() and new.is_dir()):
            path.rename(old)
        new.replace(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        # Tasks may still be running after a failure. The rename takes their folder away at once.
        shutil.rmtree(stage.rename(stage.with_suffix(f".removed{_STAGE_SUFFIX}")))


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _contains(outer: Path, inner: Path) -> bool:
    # Names alone would miss a file system that ignores case.
    return outer.exists() and any(
        folder.exists() and folder.samefile(outer) for folder in (inner, *inner.parents)
    )


def _is_ours(path: Path) -> bool:
    """Whether it bears our mark and has gained nothing since. An empty folder loses nothing."""
    try:
        if path.is_dir():
            contents = {entry.name for entry in path.iterdir()} - _METADATA_FILES
            if not any(path.iterdir()):
                return True
            attrs: Mapping[Any, Any] = zarr.open_group(path, mode="r").attrs
        else:
            with xr.open_dataset(path, engine="netcdf4", decode_cf=False) as dataset:
                contents, attrs = set(map(str, dataset.variables)), dataset.attrs
    except (OSError, ValueError):
        return False
    return STATUS in attrs and contents <= set(str(attrs.get(VARIABLES)).split("/"))
