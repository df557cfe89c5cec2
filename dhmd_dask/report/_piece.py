"""Part of a result in memory, with the labels that a plot needs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from dask.base import compute

from dhmd_dask.arrays import Array
from dhmd_dask.report._region import Cuts, positions

_LONGITUDES, _LATITUDES = ("lon", "lons", "longitude"), ("lat", "lats", "latitude")
_LONGEST_UNITS_IN_LINE = 20


@dataclass(frozen=True)
class Stored:
    """Anything that can be sliced, in memory, in a file or in dask."""

    dims: tuple[Hashable, ...]
    values: Any

    def sliced(self, cuts: Cuts, region: tuple[slice, ...] = ()) -> Any:
        """Nested lists for `np.block`. Slices, unlike lists of positions, suit every reader."""
        axis = len(region)
        if axis == len(self.dims):
            return self.values[region]
        # Stated noise has size 1 where it is broadcast.
        whole = self.dims[axis] not in cuts or self.values.shape[axis] == 1
        runs = [slice(None)] if whole else cuts[self.dims[axis]]
        return [self.sliced(cuts, (*region, run)) for run in runs]


@dataclass(frozen=True)
class Axis:
    """The positions that were read along one dimension."""

    name: str
    units: str
    size: int
    """Of the whole dimension."""
    positions: Array
    values: Array | None
    places: tuple[Array, Array] | None
    """Longitude and latitude, if the positions are stations."""

    @classmethod
    def of(cls, result: xr.Dataset, dim: Hashable, runs: Sequence[slice]) -> Self:
        def read(coordinate: xr.Variable[Any, Any]) -> Array:
            return np.concatenate([coordinate[run].values for run in runs])

        along = {key: c.variable for key, c in result.coords.items() if c.dims == (dim,)}
        lower = {str(key).lower(): c for key, c in along.items() if c.dtype.kind in "iuf"}
        east, north = (
            next((lower[name] for name in names if name in lower), None)
            for names in (_LONGITUDES, _LATITUDES)
        )
        values, units = None, ""
        if dim in along:
            values, units = read(along[dim]), plain(along[dim].attrs.get("units", ""))
            if values.dtype.kind == "m":
                values, units = values / np.timedelta64(1, "s"), "s"
        return cls(
            plain(dim),
            units,
            result.sizes[dim],
            positions(runs),
            values,
            None if east is None or north is None else (read(east), read(north)),
        )

    @property
    def label(self) -> str:
        return with_units(self.name, self.units)

    @property
    def breaks(self) -> Array:
        """Where each run but the first begins."""
        steps = np.diff(self.positions)
        return np.flatnonzero(steps > steps.min(initial=self.size)) + 1

    @property
    def is_time(self) -> bool:
        if self.values is None:
            return self.name == "time"
        dated = self.values.dtype.kind == "M" or hasattr(self.values[0], "calendar")
        return dated or self.name == "time"

    @property
    def is_ordered(self) -> bool:
        """Whether the coordinate can serve as a scale."""
        if self.values is None or self.values.dtype.kind not in "iufM":
            return False
        index = pd.Index(self.values.astype(self.values.dtype.newbyteorder("=")))
        monotonic = index.is_monotonic_increasing or index.is_monotonic_decreasing
        return bool(monotonic and index.is_unique)

    def text(self, index: int) -> str:
        value = self.positions[index] if self.values is None else self.values[index]
        if isinstance(value, np.datetime64):
            return str(np.datetime_as_string(value, "auto"))[:19].replace("T", " ")
        if isinstance(value, np.floating):
            # Two decimals at least, or one Julian date would read like the next.
            digits = 2 if abs(value) >= 100 else 4
            return np.format_float_positional(value, digits, fractional=digits == 2, trim="-")
        return plain(value)


@dataclass(frozen=True)
class Piece:
    variables: dict[str, xr.Variable[Any, Any]]
    axes: Mapping[Hashable, Axis]

    @classmethod
    def read(
        cls, result: xr.Dataset, sources: Mapping[str, Stored], places: Sequence[Cuts]
    ) -> list[Self]:
        """One computation for them all, so that no chunk of a lazy result is made twice."""
        (blocks,) = compute([{k: s.sliced(cuts) for k, s in sources.items()} for cuts in places])
        return [
            cls(
                {key: xr.Variable(sources[key].dims, _joined(part)) for key, part in parts.items()},
                {dim: Axis.of(result, dim, runs) for dim, runs in cuts.items()},
            )
            for cuts, parts in zip(places, blocks, strict=True)
        ]

    def is_whole(self, dims: Sequence[Hashable]) -> bool:
        return all(len(self.axes[dim].positions) == self.axes[dim].size for dim in dims)


def plain(value: object, width: int = 40) -> str:
    """A user's text on one short line."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = "".join(letter if letter.isprintable() else " " for letter in text).strip()
    return text if len(text) <= width else text[: width - 1] + "…"


def with_units(name: str, units: str) -> str:
    space = "\n" if len(units) > _LONGEST_UNITS_IN_LINE else " "
    return f"{name}{space}({units})" if units else name


def _joined(blocks: Any) -> Array:
    def loaded(part: Any) -> Any:
        return list(map(loaded, part)) if isinstance(part, list) else np.asarray(part, float)

    values: Array = np.block(loaded(blocks))
    return np.where(np.isfinite(values), values, np.nan)
