"""The attributes by which an output is known as ours, and as whole."""

import json
from collections.abc import Mapping
from typing import Any

from dhmd_dask.errors import InputError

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


def refuse_unfinished(attrs: Mapping[Any, Any], where: str, address: str = "") -> None:
    if attrs.get(STATUS) == UNFINISHED or f"{STAGE_SUFFIX}/" in f"{address}/":
        raise InputError(
            f"{where} is an output that was never finished; run its command again with --resume"
        )


def unfinished_mark(variables: set[str]) -> bytes:
    return json.dumps({STATUS: UNFINISHED, VARIABLES: "/".join(sorted(variables))}).encode()
