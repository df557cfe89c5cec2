"""Independent groups of consecutive lines."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._checks import finite_array
from dhmd_dask.noise._covariance import Covariance, Solver
from dhmd_dask.noise._dense import DenseBlocks
from dhmd_dask.theory import Spectrum


class BlockDiagonal(Covariance):
    """C = diag(blocks), from covariances and matrices, or an array (count, width, width).

    Consecutive matrices of one size are handled together, so there may be millions of them.
    """

    def __init__(self, blocks: Iterable[Covariance | ArrayLike]) -> None:
        self.parts = list(_parts(blocks))
        if not self.parts:
            raise InputError("blocks is empty; give at least one block")
        edges = np.cumsum([0, *(part.size for part in self.parts)]).tolist()
        self.size = edges[-1]
        self._runs = [slice(*pair) for pair in pairwise(edges)]

    def diagonal(self) -> Array:
        return np.concatenate([part.diagonal() for part in self.parts])

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        return np.concatenate([part.sample(rng, k) for part in self.parts])

    def _matvec(self, x: Array) -> Array:
        return np.concatenate([part._matvec(x[run]) for part, run in self._placed()])

    def _solve(self, x: Array, shifts: Array) -> Array:
        return np.concatenate([part._solve(x[run], shifts) for part, run in self._placed()])

    def _scaled_solver(self, deviations: Array) -> Solver:
        solvers = [(part._scaled_solver(deviations[run]), run) for part, run in self._placed()]
        return lambda x, shifts: np.concatenate([solve(x[run], shifts) for solve, run in solvers])

    def _restricted(self, start: int, stop: int) -> Covariance:
        return BlockDiagonal(
            part.restricted(max(start - run.start, 0), min(stop - run.start, part.size))
            for part, run in self._placed()
            if start < run.stop and run.start < stop
        )

    def _arguments(self) -> dict[str, Any]:
        return {"blocks": self.parts}

    def _long_spectrum(self) -> Spectrum:
        return Spectrum(
            np.concatenate([part.spectrum().values for part in self.parts]),
            np.concatenate([part.spectrum().weights * part.size for part in self.parts]),
        )

    _spectrum = _long_spectrum

    def _placed(self) -> Iterator[tuple[Covariance, slice]]:
        return zip(self.parts, self._runs, strict=True)


def _parts(blocks: Iterable[Covariance | ArrayLike]) -> Iterator[Covariance]:
    if isinstance(blocks, np.ndarray):
        yield DenseBlocks(blocks)
        return
    items: Iterator[Any] = (
        block if isinstance(block, Covariance) else finite_array(block, "a block", 2)
        for block in blocks
    )
    for shape, group in groupby(items, lambda item: getattr(item, "shape", None)):
        run = list(group)
        yield from run if shape is None else [DenseBlocks(run)]
