"""What CSV and Parquet tables share: a row for each sample, and columns that only label it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io.read.catalogue import Catalogue, listed
from dhmd_dask.io.read.source import Source, Values

_LABEL_NAME = re.compile(
    r"(|time|timestamp|date|datetime|year|month|day|hour|minute|second|id|index|name|sample"
    r"|unnamed: 0)\s*([(\[].*)?",
    re.IGNORECASE,
)
_TOO_LONG_FOR_CHANCE = 10


@dataclass(frozen=True)
class TableOptions:
    """What a table may leave in doubt."""

    labels: Sequence[str] | None = None
    header: bool | None = None
    decimal: str | None = None

    def check_names(self, names: Sequence[str], where: str) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{where} has two columns named {repeated[0]!r}; rename one")
        if unknown := [name for name in self.labels or () if name not in names]:
            raise InputError(f"{where} has no column {listed(unknown)}; it has {listed(names[:9])}")

    def is_label(self, name: str) -> bool:
        if self.labels is None:
            return _LABEL_NAME.fullmatch(name) is not None
        return name in self.labels

    def refuse_counters(self, values: Array, names: Sequence[str], where: str) -> None:
        """Numbers that only rise or only fall are more likely a time or an index than a sensor."""
        if self.labels is not None or len(values) < 3:
            return
        steps = np.diff(values, axis=0)
        steady = (steps > 0).all(0) | (steps < 0).all(0)
        if len(values) < _TOO_LONG_FOR_CHANCE:
            steady &= np.isclose(steps, steps[0]).all(0)
        if steady.any():
            raise InputError(
                f"column {names[int(steady.argmax())]!r} of {where} only rises or only falls, "
                "like a time or an index; name the columns that are not data with --labels "
                "(labels=), or pass --labels '' if all numbers are data"
            )


def table_catalogue(values: Values, names: Sequence[str], labels: Mapping[str, Any]) -> Catalogue:
    # Stores cannot hold a name with a slash.
    coords = {(name or "sample").replace("/", "_"): ("sample", v) for name, v in labels.items()}
    coords["feature"] = "feature", np.array(names, object)
    return Catalogue.of_one(Source(values, ("sample", "feature"), xr.Coordinates(coords)))
