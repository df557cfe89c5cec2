"""Matching data to a fitted model, which is given by one of its per-feature arrays."""

from collections.abc import Hashable

import xarray as xr

from dhmd_dask.io.read.align import with_new_dim
from dhmd_dask.io.read.source import Source

Dims = tuple[Hashable, ...]


def for_model(source: Source, samples: Dims | None, model: xr.DataArray) -> Source:
    """With the model's feature dimensions if it can be. A lone sample gains one of its own."""
    source = _renamed(source, samples, model)
    if set(source.named_dims) != set(model.dims):
        return source
    scalars = [(name, c.dtype) for name, c in source.coords.items() if not c.ndim]
    times = [name for name, dtype in scalars if name == "time" or dtype.kind == "M"]
    dim = next(dim for dim in (*times, "sample", "sample_") if dim not in model.dims)
    return with_new_dim(source, dim)


def _renamed(source: Source, samples: Dims | None, model: xr.DataArray) -> Source:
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
