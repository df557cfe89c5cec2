"""Lazy test matrices of any size, with their truth and the limits on recovering it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import delayed
from numpy.typing import ArrayLike, DTypeLike

from dhmd_dask import theory
from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise import AR, Covariance, Diagonal, Scaled, as_covariance

_CHUNK_BYTES = 64 * 2**20
_CACHED_ENTRIES = 2**16
_DENSE_LINES = 10_000


def simulate(
    n_rows: int,
    n_columns: int,
    *,
    strengths: Sequence[float] = (20.0, 8.0, 5.0, 3.0, 2.0),
    row_spread: float = 1.0,
    column_spread: float = 1.0,
    row_cov: Covariance | ArrayLike | None = None,
    column_cov: Covariance | ArrayLike | None = None,
    chunks: Any = None,
    dtype: DTypeLike = "float32",
    seed: int = 0,
) -> xr.Dataset:
    """data = signal + noise, with signal = row_factors @ column_factors.T.

    `strengths` are multiples of the critical strength. Each line's noise variance is
    exp(spread · N(0, 1)), unless that side's covariance is given. `chunks` is anything that Dask
    accepts; the values depend on `seed` and not on the chunks. attrs["least_error"] is the limit
    on the summed squared error of an estimate of `signal`, and attrs["mean_error"] is what fitting
    column means adds to it.
    """
    multiples = np.array(strengths, dtype=float, ndmin=1)
    if min(n_rows, n_columns) < 1:
        raise InputError(f"the shape is {n_rows} x {n_columns}; both sizes must be positive")
    if not np.all(np.isfinite(multiples) & (multiples >= 0)):
        raise InputError(f"strengths are {multiples.tolist()}; give finite numbers, zero or more")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise InputError(f"dtype is {np.dtype(dtype)}; give float32 or float64")
    if seed < 0:
        raise InputError(f"seed is {seed}; give an integer, zero or more")

    rows, row_noise = _Side.with_covariance("row", n_rows, seed, row_spread, row_cov)
    columns, column_noise = _Side.with_covariance(
        "column", n_columns, seed, column_spread, column_cov
    )
    xi, sigma = row_noise.spectrum(), column_noise.spectrum()
    critical = theory.critical_strength(xi, sigma, n_rows / n_columns)
    limits = [theory.fixed_point(m * critical, xi, sigma, n_rows / n_columns) for m in multiples]
    amplitudes = multiples * critical / math.sqrt(n_rows)
    energies = amplitudes**2 * n_rows * n_columns

    recipe = _Recipe(rows, columns, amplitudes, np.dtype(dtype), seed)
    row_chunks, column_chunks = da.core.normalize_chunks(
        recipe.default_chunks() if chunks is None else chunks, (n_rows, n_columns), dtype=dtype
    )
    modes = (multiples.size,)
    # A given covariance may be large, so the tasks share one copy. Otherwise they need no input.
    shared = recipe if row_cov is None and column_cov is None else delayed(recipe, traverse=False)

    def lazy(make: _BlockMaker, *chunks: tuple[int, ...]) -> Any:
        meta = np.empty((0, 0), dtype)
        return da.map_blocks(_block, make, shared, chunks=chunks, meta=meta, token="simulate")

    return xr.Dataset(
        {
            "data": (("sample", "feature"), lazy(_Recipe.data, row_chunks, column_chunks)),
            "signal": (("sample", "feature"), lazy(_Recipe.signal, row_chunks, column_chunks)),
            "row_variance": ("sample", row_noise.diagonal()),
            "column_variance": ("feature", column_noise.diagonal()),
            "row_factors": (("sample", "mode"), lazy(_Recipe.row_factors, row_chunks, modes)),
            "column_factors": (
                ("feature", "mode"),
                lazy(_Recipe.column_factors, column_chunks, modes),
            ),
            "strength": ("mode", multiples, {"long_name": "multiple of the critical strength"}),
            "amplitude": ("mode", amplitudes, {"long_name": "rms per entry"}),
            "row_overlap_limit": ("mode", [limit.row_overlap for limit in limits]),
            "column_overlap_limit": ("mode", [limit.column_overlap for limit in limits]),
        },
        coords={"mode": np.arange(1, multiples.size + 1)},
        attrs={
            "critical_strength": critical,
            "least_error": float(energies @ [limit.least_error for limit in limits]),
            "mean_error": float(
                column_noise.diagonal().sum() / row_noise.solve(np.ones(n_rows)).mean()
            ),
        },
    )


@dataclass(frozen=True)
class _NormalField:
    """An endless table of standard normal draws, any part of which can be made on its own.

    NumPy's normal sampler uses a varying number of random bits, so it cannot skip ahead. The
    Box-Muller transform turns each 64-bit word into exactly two draws, and is faster as well.
    """

    seed: int
    name: str
    width: int

    def draw(self, rows: range, columns: range) -> Array:
        bits = np.random.PCG64([self.seed, *self.name.encode()])
        stride, first = (self.width + 1) // 2, columns.start // 2
        n_words = (columns.stop + 1) // 2 - first
        bits.advance(rows.start * stride + first)

        def words(n_rows: int) -> Array:
            if n_words == stride:
                return np.asarray(bits.random_raw((n_rows, n_words)))
            spaced = np.empty((n_rows, n_words), np.uint64)
            for row in spaced:
                row[:] = bits.random_raw(n_words)
                bits.advance(stride - n_words)
            return spaced

        draws = np.empty((len(rows), 2 * n_words), np.float32)
        for slab in _slabs(draws):
            halves = words(len(draws[slab])).view(np.uint32)
            radius, angle = (halves[:, i::2].astype(np.float32) for i in (0, 1))
            radius = np.sqrt(-2 * np.log((radius + 0.5) * 2.0**-32))
            angle *= 2 * math.pi * 2.0**-32
            np.multiply(radius, np.cos(angle), out=draws[slab, 0::2])
            np.multiply(radius, np.sin(angle), out=draws[slab, 1::2])
        return np.ascontiguousarray(draws[:, columns.start % 2 :][:, : len(columns)])


@dataclass
class _Side:
    """The rows or the columns. Their noise is a correlated draw times each line's deviation."""

    name: str
    size: int
    seed: int
    spread: float = 0.0
    variances: Array | None = None
    process: AR | None = None
    root: Array | None = None

    @classmethod
    def with_covariance(
        cls, name: str, size: int, seed: int, spread: float, given: Covariance | ArrayLike | None
    ) -> tuple[_Side, Covariance]:
        """The side, which holds only what tasks need, and the covariance of its noise."""
        if given is None:
            if not 0 <= spread <= 10:
                raise InputError(f"{name}_spread is {spread}; give a number from 0 to 10")
            side = cls(name, size, seed, spread)
            return side, Diagonal(side.deviations(range(size)) ** 2)

        side = cls(name, size, seed)
        covariance = correlation = as_covariance(given, size, f"{name}_cov")
        if isinstance(covariance, Scaled):
            side.variances, correlation = covariance.variances, covariance.correlation
        if isinstance(correlation, Diagonal):
            side.variances = covariance.diagonal()
        elif isinstance(correlation, AR):
            side.process = correlation
        elif size <= _DENSE_LINES:
            side.variances, matrix = covariance.diagonal(), covariance.dense()
            root = np.linalg.cholesky(matrix) / np.sqrt(side.variances)[:, None]
            # Left in, the fading tail of a factor is subnormal in float32, and very slow.
            side.root = np.where(np.abs(root) < 1e-12, 0, root).astype(np.float32)
        else:
            raise InputError(
                f"{name}_cov can be simulated on {_DENSE_LINES} lines at most; "
                "for a longer axis give variances, an AR or a Scaled AR"
            )
        return side, covariance

    def deviations(self, lines: range) -> Array:
        if self.variances is not None:
            return np.sqrt(self.variances[lines.start : lines.stop])
        field = _NormalField(self.seed, f"{self.name} variance", self.size)
        logs = self.spread * field.draw(range(1), lines)[0].astype(float)
        return np.asarray(np.exp(logs / 2))

    def sources(self, lines: range) -> range:
        """The lines of white noise on which the noise of `lines` depends."""
        if self.process is not None:
            return range(lines.start, min(lines.stop + self.process.memory, self.size))
        return lines if self.root is None else range(lines.stop)

    def coloured(self, white: Array, lines: range) -> Array:
        """The noise of `lines`, from that of their sources along axis 0, which is overwritten."""
        if self.process is not None:
            section = AR(self.process.coefficients, len(white), self.process.variance)
            for slab in _slabs(white.T):
                white[:, slab] = section.colour(white[:, slab])
            white = white[: len(lines)]
        elif self.root is not None:
            white = self.root[lines.start : lines.stop, : lines.stop] @ white
        white *= self.deviations(lines).astype(white.dtype)[:, None]
        return white

    def factors(self, lines: range, n_modes: int) -> Array:
        return _NormalField(self.seed, f"{self.name} factors", n_modes).draw(lines, range(n_modes))


@dataclass(frozen=True)
class _Recipe:
    """All that a task needs to make any block of any variable."""

    rows: _Side
    columns: _Side
    amplitudes: Array
    dtype: np.dtype[Any]
    seed: int

    def default_chunks(self) -> tuple[int, int]:
        entries = _CHUNK_BYTES // self.dtype.itemsize
        return max(1, entries // self.columns.size), entries

    def row_factors(self, rows: range, modes: range) -> Array:
        factors: Array = self.rows.factors(rows, len(modes)) * self.amplitudes
        return factors.astype(self.dtype)

    def column_factors(self, columns: range, modes: range) -> Array:
        return self.columns.factors(columns, len(modes)).astype(self.dtype)

    def signal(self, rows: range, columns: range) -> Array:
        modes = range(self.amplitudes.size)
        product: Array = self.row_factors(rows, modes) @ self.column_factors(columns, modes).T
        return product

    def data(self, rows: range, columns: range) -> Array:
        field = _NormalField(self.seed, "noise", self.columns.size)
        noise = field.draw(self.rows.sources(rows), self.columns.sources(columns))
        noise = self.rows.coloured(noise.astype(self.dtype, copy=False), rows)
        noise = self.columns.coloured(noise.T, columns).T
        block = self.signal(rows, columns)
        block += noise
        return block


_BlockMaker = Callable[[_Recipe, range, range], Array]


def _block(make: _BlockMaker, recipe: _Recipe, block_info: Any = None) -> Array:
    first, second = block_info[None]["array-location"]
    return make(recipe, range(*first), range(*second))


def _slabs(block: Array) -> list[slice]:
    """Runs of rows that fit in the processor's cache."""
    step = max(1, _CACHED_ENTRIES // max(1, block.shape[1]))
    return [slice(start, start + step) for start in range(0, len(block), step)]
