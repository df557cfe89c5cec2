"""A fit from each kind of input."""

from functools import partial

import fsspec
import numpy as np
import pandas as pd
import scipy.sparse
import scipy.sparse.linalg
import xarray as xr
from object_store import bucket

import dhmd_dask as dhmd
from uses.common import DIMS, STRENGTHS, Use, fit_of, loaded, pca, stored


def from_numpy(sample, folder, stack) -> Use:
    values = sample.values
    return Use(values.copy, lambda: dhmd.Denoiser().fit(values), (), lambda: pca(values), "PCA")


def from_zarr(sample, folder, stack) -> Use:
    path = stored(folder, sample.values)
    return fit_of(path, partial(loaded, path), folder)


def from_s3(sample, folder, stack) -> Use:
    url = f"{stack.enter_context(bucket(folder))}/in.zarr"
    fsspec.filesystem("s3").put(str(stored(folder, sample.values)), url, recursive=True)
    return fit_of(url, partial(loaded, url), folder)


def from_netcdf(sample, folder, stack) -> Use:
    xr.Dataset({"data": (DIMS, sample.values)}).to_netcdf(path := folder / "in.nc")
    return fit_of(path, lambda: xr.load_dataarray(path).values, folder)


def from_many_files(sample, folder, stack) -> Use:
    whole = xr.Dataset({"data": (DIMS, sample.values)}, {"sample": np.arange(sample.n)})
    for index, rows in enumerate(np.array_split(np.arange(sample.n), 12)):
        whole.isel(sample=rows).to_netcdf(folder / f"{index}.nc")
    pattern = str(folder / "*.nc")

    def read() -> np.ndarray:
        with xr.open_mfdataset(pattern) as dataset:
            return dataset["data"].values

    return fit_of(pattern, read, folder)


def from_hdf5(sample, folder, stack) -> Use:
    import h5py

    with h5py.File(path := folder / "in.h5", "w") as file:
        file["data"] = sample.values

    def read() -> np.ndarray:
        with h5py.File(path) as file:
            return file["data"][...]

    return fit_of(path, read, folder)


def from_npy(sample, folder, stack) -> Use:
    np.save(path := folder / "in.npy", sample.values)
    return fit_of(path, partial(np.load, path), folder)


def from_fits(sample, folder, stack) -> Use:
    from astropy.io import fits

    fits.writeto(path := folder / "in.fits", sample.values)
    return fit_of(path, lambda: fits.getdata(path).astype("f4"), folder)


def from_parquet(sample, folder, stack) -> Use:
    pd.DataFrame(sample.values).add_prefix("x").to_parquet(path := folder / "in.parquet")
    return fit_of(path, lambda: pd.read_parquet(path).to_numpy(), folder)


def from_csv(sample, folder, stack) -> Use:
    """Half of the rows, which as text take as many bytes."""
    header = ",".join(f"x{column}" for column in range(sample.d))
    np.savetxt(
        path := folder / "in.csv", sample.values[::2], "%.5g", ",", header=header, comments=""
    )
    return fit_of(path, lambda: pd.read_csv(path).to_numpy(), folder)


def from_sparse_counts(sample, folder, stack) -> Use:
    rng = np.random.default_rng(0)
    rows, columns = (rng.gamma(0.5, 0.2, (size, len(STRENGTHS))) for size in (sample.n, sample.d))
    counts = scipy.sparse.csr_array(rng.poisson(rows @ columns.T).astype("f4"))
    svds = partial(scipy.sparse.linalg.svds, counts, len(STRENGTHS))
    return Use(counts.toarray, lambda: dhmd.Denoiser().fit(counts), (), svds, "SciPy's `svds`")


USES = {
    "NumPy": from_numpy,
    "zarr": from_zarr,
    "S3": from_s3,
    "NetCDF": from_netcdf,
    "many-files": from_many_files,
    "HDF5": from_hdf5,
    "npy": from_npy,
    "FITS": from_fits,
    "Parquet": from_parquet,
    "CSV": from_csv,
    "sparse-counts": from_sparse_counts,
}
