"""Several files as one input, joined along the dimension in which they differ."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._compare import differing_coordinate, same_labels, same_units
from dhmd_dask.io.read.align import in_order_of, with_new_dim
from dhmd_dask.io.read.catalogue import Catalogue
from dhmd_dask.io.read.file_array import LazyArray, Region, decode_once, read_each, whole_region
from dhmd_dask.io.read.source import Source


@dataclass(frozen=True, eq=False)
class Joined(LazyArray):
    """Arrays end to end."""

    parts: Sequence[Any]
    axis: int

    @classmethod
    def of(cls, parts: Sequence[Any], axis: int) -> Self:
        first = next((part for part in parts if all(part.shape)), parts[0])
        shape = (*first.shape[:axis], sum(p.shape[axis] for p in parts), *first.shape[axis + 1 :])
        dtype = np.result_type(*{part.dtype for part in parts})
        return cls(shape, dtype, getattr(first, "chunks", (1,) * first.ndim), parts, axis)

    @property
    def decodes_once(self) -> bool:
        return not isinstance(self.parts[0], np.ndarray) and decode_once(self.parts)

    def read_each(self, regions: Sequence[Region]) -> Iterator[Array]:
        regions = [whole_region(region, self.shape) for region in regions]
        pieces = [self._pieces(region) for region in regions]
        runs = itertools.groupby(itertools.chain(*pieces), lambda piece: piece[0])
        readers = (read_each(self.parts[i], [piece[1] for piece in run]) for i, run in runs)
        blocks = itertools.chain.from_iterable(readers)
        for region, own in zip(regions, pieces, strict=True):
            step = (*(slice(None),) * self.axis, slice(None, None, region[self.axis].step))
            yield np.concatenate([next(blocks) for _ in own], self.axis, dtype=self.dtype)[step]

    def _pieces(self, region: Region) -> list[tuple[int, Region]]:
        """Each part under a region, and the region within that part."""
        span, origin, pieces = region[self.axis], 0, []
        for index, part in enumerate(self.parts):
            size = part.shape[self.axis]
            if (start := max(span.start - origin, 0)) < (stop := min(span.stop - origin, size)):
                pieces.append((index, slice(start, stop)))
            origin += size
        before, after = region[: self.axis], region[self.axis + 1 :]
        return [(i, (*before, own, *after)) for i, own in pieces or [(0, slice(0, 0))]]


def joined_catalogue(files: dict[str, Catalogue], var: str | None) -> Catalogue:
    """`var`, or else the variable of most dimensions, decides how the files are joined."""
    first = next(iter(files.values()))
    if var is None and not first.candidates:
        return first
    var = var or max(first.candidates, key=lambda name: first.load(name, "data").values.ndim)
    guides = _variable(files, var, "data")
    dim, is_new = _joining_dim(guides)
    order, guide = _file_order(guides, dim), next(iter(guides.values()))

    def load(name: str, role: str) -> Source:
        sources = _variable({file: files[file] for file in order}, name, role)
        source = next(iter(sources.values()))
        if is_new and role != "area":
            return _join({file: with_new_dim(one, dim) for file, one in sources.items()}, 0)
        if dim in (source.dims or ()):
            return _join(sources, source.named_dims.index(dim))
        if None in (source.dims, guide.dims) and source.values.ndim == guide.values.ndim:
            return _join(sources, guide.named_dims.index(dim))
        whole = (slice(None),) * source.values.ndim
        shared = source.values[whole]
        for file, other in sources.items():
            other = in_order_of(other, source.coords, source.named_dims)
            if not np.array_equal(other.values[whole], shared, equal_nan=True):
                raise InputError(f"{name!r} differs in {file}; give it a value for each sample")
        return source

    return replace(first, load=load)


def _variable(files: dict[str, Catalogue], name: str, role: str) -> dict[str, Source]:
    if lacking := [file for file, one in files.items() if name.lstrip("/") not in one.names]:
        raise InputError(f"{lacking[0]} has no variable {name!r}; narrow the pattern")
    return {file: catalogue.choose(name, role) for file, catalogue in files.items()}


def _joining_dim(sources: dict[str, Source]) -> tuple[Hashable, bool]:
    """The dimension, and whether it is a new one, made of a scalar such as each file's date."""
    first, *others = sources.values()
    dims = first.named_dims
    others = [in_order_of(other, first.coords, dims) for other in others]
    differing = [
        coordinate
        for name, coordinate in first.coords.items()
        if any(
            name in o.coords and not same_labels(coordinate.variable, o.coords[name].variable)
            for o in others
        )
    ]
    # Unless the first dimension has labels, only an index shows that files join along another.
    is_labelled = any(coordinate.dims == dims[:1] for coordinate in first.coords.values())
    for dim in dims:
        if any(c.dims == (dim,) and (is_labelled or c.name == dim) for c in differing):
            return dim, False
    scalars = sorted((c for c in differing if not c.ndim), key=lambda c: not _is_time(c))
    same_shapes = all(other.values.shape == first.values.shape for other in others)
    is_snapshot = bool(scalars) and _is_time(scalars[0]) and dims[0] != "time"
    if scalars and same_shapes and (is_snapshot or dims[0] in first.coords):
        return scalars[0].name, True
    if dims[0] in first.coords:
        raise InputError(
            f"{next(iter(sources))} and the other files have the same coordinates, so there is no "
            "dimension to join them along; stack them with xarray.open_mfdataset"
        )
    return dims[0], False


def _is_time(coordinate: xr.DataArray) -> bool:
    is_cftime = coordinate.dtype == object and hasattr(coordinate.values.flat[0], "calendar")
    return coordinate.dtype.kind == "M" or is_cftime or str(coordinate.name).lower() == "time"


def _file_order(sources: dict[str, Source], dim: Hashable) -> list[str]:
    """By the first label or time along `dim`, falling if those fall; without any, as given."""
    coords = next(iter(sources.values())).coords
    times = (name for name, c in coords.items() if c.dims == (dim,) and _is_time(c))
    key = dim if dim in coords else next(times, dim)
    labels = [np.ravel(source.coords.get(key, ())) for source in sources.values()]
    if not all(one.size and not isinstance(one[0], str) for one in labels):
        return list(sources)
    falling = all(one[0] > one[-1] for one in labels)
    starts = dict(zip(sources, (one[0] for one in labels), strict=True))
    return sorted(sources, key=starts.__getitem__, reverse=falling)


def _join(sources: dict[str, Source], axis: int) -> Source:
    first = next(iter(sources.values()))
    dim = first.named_dims[axis]
    across = first.coords.to_dataset().drop_dims([dim], errors="ignore").coords
    parts = []
    for file, source in sources.items():
        (shape, units), (expected, their_units) = _across(source, axis), _across(first, axis)
        pairs = zip(units, their_units, strict=True)
        if shape != expected or not all(bool(a) == bool(b) and same_units(a, b) for a, b in pairs):
            raise InputError(
                f"{file} differs from the first file in dimensions, shape or units: "
                f"{shape} in {units} against {expected} in {their_units}; narrow the pattern"
            )
        parts.append(part := in_order_of(source, across, set(first.named_dims) - {dim}))
        lone = min(map(str, _along_dims(part) ^ _along_dims(first)), default=None)
        if name := lone or differing_coordinate(part.coords, across):
            raise InputError(
                f"{file} differs from the first file in coordinate {name!r}, which is not along "
                f"{dim!r} where they join; put them on the same grid"
            )
    values = Joined.of([part.values for part in parts], axis)
    return replace(first, values=values, coords=_coords(parts, axis))


def _along_dims(source: Source) -> set[Hashable]:
    return {name for name, coordinate in source.coords.items() if coordinate.ndim}


def _across(source: Source, axis: int) -> tuple[object, tuple[Any, Any]]:
    """Its dimensions and other sizes, and the units of its values and of its `axis`."""
    shape, labels = source.values.shape, source.coords.get(source.named_dims[axis])
    units = source.attrs.get("units"), None if labels is None else labels.attrs.get("units")
    return (source.dims, shape[:axis] + shape[axis + 1 :]), units


def _coords(sources: Sequence[Source], axis: int) -> xr.Coordinates:
    """Those along the join are joined. A scalar that differs becomes one, if all have it."""
    dim, first = sources[0].named_dims[axis], sources[0].coords
    across = [name for name in first if first[name].ndim and dim not in first[name].dims]
    # A variable along the join gives each file its length there, labelled or not.
    lengths = ({"": (dim, np.empty(source.values.shape[axis]))} for source in sources)
    kept = set(first).intersection(*(source.coords for source in sources)) - set(across)
    pieces = [
        xr.Dataset(length, source.coords).drop_vars(set(source.coords) - kept)
        for length, source in zip(lengths, sources, strict=True)
    ]
    joined = xr.concat(
        pieces, dim, "minimal", "different", "equals", join="exact", combine_attrs="override"
    )
    if "wcs" in kept and any(piece["wcs"].attrs != first["wcs"].attrs for piece in pieces):
        joined = joined.drop_vars("wcs")  # One image's world coordinates are wrong for another.
    if (index := joined.indexes.get(dim)) is not None:
        # Grids that interleave are shifted copies, not neighbours.
        in_order = index.is_monotonic_increasing or index.is_monotonic_decreasing
        if not index.is_unique or (index.dtype.kind == "f" and dim != "time" and not in_order):
            raise InputError(f"the files overlap along {dim!r}; narrow the pattern")
    return first.to_dataset().drop_vars(set(first) - set(across)).coords.assign(joined.coords)
