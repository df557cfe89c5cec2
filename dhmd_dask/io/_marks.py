"""The attributes by which an output is known as ours, and as whole."""

import json
from collections.abc import Mapping
from typing import Any

from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.netcdf_file import open_netcdf

STATUS = "dhmd_status"
COMPLETE = "complete"
UNFINISHED = "unfinished"
VARIABLES = "dhmd_variables"
VERSION = "dhmd_version"
SETTINGS = "dhmd_settings"
JOB = "dhmd_job"
MARKS = (STATUS, VARIABLES, VERSION, SETTINGS, JOB)

STAGE_SUFFIX = ".dhmd-unfinished"
ATTRIBUTES_FILE = ".zattrs"
# Without these, zarr opens no group. They are written last, in this order.
ROOT_FILES = (".zmetadata", ".zgroup", ATTRIBUTES_FILE)


def refuse_unfinished(attrs: Mapping[Any, Any], where: str) -> None:
    if attrs.get(STATUS) == UNFINISHED:
        raise _unfinished(where)


def refuse_staged(place: Place) -> None:
    if f"{STAGE_SUFFIX}/" in f"{place.address}/":
        raise _unfinished(place.shown)


def _unfinished(where: str) -> InputError:
    return InputError(
        f"{where} is an output that was never finished; run its command again with --resume"
    )


def unfinished_mark(variables: set[str]) -> bytes:
    return json.dumps({STATUS: UNFINISHED, VARIABLES: "/".join(sorted(variables))}).encode()


def marks_of(place: Place) -> Mapping[Any, Any]:
    """The attributes of an output of ours that has gained nothing since; otherwise none."""
    try:
        if place.fs.isfile(place.path):
            with open_netcdf(place) as dataset:
                contents, attrs = set(map(str, dataset.variables)), dataset.attrs
        else:
            contents = place.names() - {*ROOT_FILES, ".DS_Store"}
            attrs = json.loads((place / ATTRIBUTES_FILE).read() or "{}")
    except ValueError:
        return {}
    ours = STATUS in attrs and contents <= set(str(attrs.get(VARIABLES)).split("/"))
    return attrs if ours else {}
