"""What every reader returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import dask.array as da
import xarray as xr

from dhmd_dask.arrays import Array, StoredArray

Values: TypeAlias = Array | da.Array | StoredArray


@dataclass(frozen=True, eq=False)
class Source:
    """One array with such labels as it came with. `dims` is None if it has no names."""

    values: Values
    dims: tuple[Hashable, ...] | None = None
    coords: xr.Coordinates = field(default_factory=xr.Coordinates)
    attrs: Mapping[Hashable, Any] = field(default_factory=dict)
    name: str | None = None
    chunks: tuple[int, ...] | None = None
    """The shape of one stored piece, if it has a layout that an output should copy."""
