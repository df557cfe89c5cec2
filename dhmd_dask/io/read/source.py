"""What every reader returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import dask.array as da
import xarray as xr

from dhmd_dask.arrays import Array, StoredArray

type Values = Array | da.Array | StoredArray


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
    is_table: bool = False
    """Then its rows and columns may take the names of another array's dimensions."""

    @property
    def named_dims(self) -> tuple[Hashable, ...]:
        return self.dims or default_dims(self.values.ndim)

    def renamed(self, dims: tuple[Hashable, ...]) -> Source:
        labels = self.coords.to_dataset()
        names = {old: new for old, new in zip(self.named_dims, dims, strict=True) if old != new}
        names = {old: new for old, new in names.items() if old in labels.dims}
        labels = labels.drop_vars(set(names.values()) - set(names), errors="ignore")
        return replace(self, dims=dims, coords=labels.rename(names).coords)


def default_dims(ndim: int) -> tuple[Hashable, ...]:
    return ("sample", "feature") if ndim == 2 else tuple(f"dim_{axis}" for axis in range(ndim))
