"""Several files as one input, joined along the dimension in which they differ."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io.read.catalogue import Catalogue
from dhmd_dask.io.read.file_array import Region, whole_region
from dhmd_dask.io.read.source import Source


@dataclass(frozen=True, eq=False)
class Joined:
    """Arrays end to end, as a `StoredArray`."""

    parts: tuple[Any, ...]
    axis: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(getattr(self.parts[0], "chunks", (1,) * self.ndim))

    def __getitem__(self, region: Region) -> Array:
        region, axis = whole_region(region, self.shape), self.axis
        span, origin, blocks = region[axis], 0, []
        for part in self.parts:
            start, stop = max(span.start - origin, 0), min(span.stop - origin, part.shape[axis])
            if start < stop:
                blocks.append(part[*region[:axis], start:stop, *region[axis + 1 :]])
            origin += part.shape[axis]
        block = np.concatenate(blocks, axis, dtype=self.dtype)
        return block[*(slice(None),) * axis, :: span.step]


def joined_catalogue(files: dict[str, Catalogue]) -> Catalogue:
    first = next(iter(files.values()))
    if not first.candidates:
        return first
    widest = max(first.candidates, key=lambda name: first.load(name).values.ndim)
    guides = _variable(files, widest)
    guide = next(iter(guides.values()))
    dim = _differing_dim(guides)
    if dim in guide.coords:
        files = {name: files[name] for name in sorted(files, key=lambda n: _start(guides[n], dim))}

    def load(name: str) -> Source:
        sources = _variable(files, name)
        source = next(iter(sources.values()))
        if source.dims is not None and dim in source.dims:
            return _join(sources, source.dims.index(dim))
        if dim is None and source.values.ndim == guide.values.ndim:
            return _join(sources, 0)
        whole = (slice(None),) * source.values.ndim
        shared = source.values[whole]
        for file, other in sources.items():
            if not np.array_equal(other.values[whole], shared, equal_nan=True):
                raise InputError(f"{name!r} differs in {file}; give it a value for each sample")
        return source

    return replace(first, load=load)


def _variable(files: dict[str, Catalogue], name: str) -> dict[str, Source]:
    if lacking := [file for file, catalogue in files.items() if name not in catalogue.names]:
        raise InputError(f"{lacking[0]} has no variable {name!r}; narrow the pattern")
    return {file: catalogue.load(name) for file, catalogue in files.items()}


def _start(source: Source, dim: Hashable) -> Any:
    labels = source.coords[dim].values
    return labels[0] if labels.size and not isinstance(labels[0], str) else 0


def _differing_dim(sources: dict[str, Source]) -> Hashable | None:
    """The first whose coordinate differs; failing that the first of all, if it has none."""
    first, *others = sources.values()
    for dim in first.dims or ():
        if dim in first.coords and any(
            dim in other.coords
            and not other.coords[dim].variable.equals(first.coords[dim].variable)
            for other in others
        ):
            return dim
    if first.dims and first.dims[0] in first.coords:
        raise InputError(
            f"{next(iter(sources))} and the other files have the same coordinates, so there is no "
            "dimension to join them along; stack them with xarray.open_mfdataset"
        )
    return first.dims[0] if first.dims else None


def _join(sources: dict[str, Source], axis: int) -> Source:
    first = next(iter(sources.values()))
    for file, source in sources.items():
        if _across(source, axis) != _across(first, axis):
            raise InputError(
                f"{file} differs from the first file in dimensions, shape or units: "
                f"{_across(source, axis)} against {_across(first, axis)}; narrow the pattern"
            )
    parts = tuple(source.values for source in sources.values())
    shape = list(first.values.shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    values = Joined(parts, axis, tuple(shape), np.result_type(*{part.dtype for part in parts}))
    if first.dims is None:
        return replace(first, values=values)
    return replace(first, values=values, coords=_coords([*sources.values()], first.dims[axis]))


def _across(source: Source, axis: int) -> tuple[object, ...]:
    shape = source.values.shape
    return source.dims, shape[:axis] + shape[axis + 1 :], source.attrs.get("units")


def _coords(sources: Sequence[Source], dim: Hashable) -> xr.Coordinates:
    labels = [source.coords.to_dataset() for source in sources]
    if dim not in labels[0].dims:
        labels = [part.expand_dims(dim) for part in labels]
    try:
        joined = xr.concat(labels, dim, coords="minimal", compat="override", join="exact")
    except ValueError:
        raise InputError(
            f"the files differ in a coordinate other than {dim!r}; put them on the same grid"
        ) from None
    if dim in joined.indexes and not joined.indexes[dim].is_unique:
        raise InputError(f"the files overlap along {dim!r}; narrow the pattern")
    return joined.coords
