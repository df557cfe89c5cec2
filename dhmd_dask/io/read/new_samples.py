"""Matching data to a fitted model, which is given by one of its per-feature arrays."""

from collections.abc import Hashable

import xarray as xr

from dhmd_dask.io.read.align import with_new_dim
from dhmd_dask.io.read.source import Source, default_dims


def with_model_dims(
    source: Source, samples: tuple[Hashable, ...] | None, model: xr.DataArray
) -> Source:
    """An unlabelled array or a table, with the names of the model's features on its own."""
    dims, sizes = source.named_dims, dict(zip(source.named_dims, source.values.shape, strict=True))
    has_them = all(sizes.get(dim) == size for dim, size in model.sizes.items())
    if has_them or not (source.dims is None or source.is_table):
        return source
    features = [dim for dim in dims if dim not in samples] if samples else dims[-model.ndim :]
    if tuple(sizes[dim] for dim in features) != model.shape:
        return source
    names = dict(zip(features, model.dims, strict=True))
    return source.renamed(tuple(names.get(d, f"{d}_" if d in model.dims else d) for d in dims))


def with_sample_dim(source: Source) -> Source:
    """A lone sample, such as one time step, on a first dimension of size 1."""
    times = [
        n for n, c in source.coords.items() if not c.ndim and (n == "time" or c.dtype.kind == "M")
    ]
    dim = times[0] if times else next(d for d in default_dims(2) if d not in source.named_dims)
    return with_new_dim(source, dim)
