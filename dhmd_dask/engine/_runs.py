"""Runs of bands that one task reads in turn, so that graphs and partial sums stay small."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from dhmd_dask.arrays import Array, SequentialArray
from dhmd_dask.engine._plan import Plan, entries
from dhmd_dask.linalg import WIDEST

_LONGEST_RUN = 8
"""In bands of the usual size."""
_VERY_LONG_ROW = 100_000
_FEWEST_RUNS = (WIDEST, 32), (_VERY_LONG_ROW, 16), (math.inf, 8)
"""For rows up to each length. Every run costs a partial sum, which grows with that length."""


@dataclass(frozen=True)
class Runs:
    """They follow from the data alone, so that no bit of a result depends on the cluster."""

    sources: tuple[Any, ...]
    plan: Plan
    edges: tuple[Array, ...]
    """Of the bands, along each axis."""
    order: Array
    """The bands' flat places, with those that share a stored chunk together."""
    starts: Array
    """Where in `order` each run starts, and where the last ends."""

    @classmethod
    def of(cls, sources: Sequence[Any], plan: Plan) -> Runs | None:
        """None if Dask must bring the blocks to the task."""
        if plan.in_memory or isinstance(sources[0], np.ndarray) or any(map(_needs_dask, sources)):
            return None
        edges = tuple(np.cumsum((0, *chunks)) for chunks in plan.chunks)
        pieces = (edge[:-1] // size for edge, size in zip(edges, sources[0].chunks, strict=True))
        chunk = np.ravel_multi_index(np.ix_(*pieces), plan.shape).ravel()
        order = np.argsort(chunk, kind="stable")
        borders = np.append(np.unique(chunk[order], return_index=True)[1], len(order))
        fewest = next(count for width, count in _FEWEST_RUNS if plan.n_columns <= width)
        full_runs = math.ceil(math.prod(plan.shape) / (_LONGEST_RUN * entries("band")))
        count = min(max(fewest, full_runs), len(borders) - 1)
        starts = borders[np.arange(count + 1) * (len(borders) - 1) // count]
        return cls(tuple(sources), plan, edges, order, starts)

    @property
    def prefer_thin_bands(self) -> bool:
        """They cost nothing where chunks are cut anyway, and leave room for a large model."""
        stored = [source for source in self.sources if not isinstance(source, np.ndarray)]
        sequential = all(isinstance(s, SequentialArray) and s.decodes_once for s in stored)
        cut = max(self.plan.chunks[0]) < self.sources[0].chunks[0]
        return sequential and (cut or self.plan.n_columns > _VERY_LONG_ROW)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def read(self, run: int) -> tuple[Iterator[list[Array]], list[tuple[int, ...]]]:
        """Each band's block of every source, read when it is asked for, and the bands' places."""
        flat = self.order[self.starts[run] : self.starts[run + 1]]
        places = list(map(tuple, np.transpose(np.unravel_index(flat, self.plan.grid)).tolist()))
        readers = [
            _read_each(source, [self._region(place, source.shape) for place in places])
            for source in self.sources
        ]
        # Not zip, which would hold each band until the next has been read.
        return ([next(reader) for reader in readers] for _ in places), places

    def _region(self, place: tuple[int, ...], shape: tuple[int, ...]) -> tuple[slice, ...]:
        return tuple(
            slice(*edge[index : index + 2].tolist()) if size > 1 else slice(0, 1)
            for edge, index, size in zip(self.edges, place, shape, strict=True)
        )


def _needs_dask(source: Any) -> bool:
    if isinstance(source, np.ndarray):
        return source.size > entries("pilot")
    return isinstance(source, da.Array)


def _read_each(source: Any, regions: list[tuple[slice, ...]]) -> Iterator[Array]:
    if isinstance(source, SequentialArray):
        return source.read_each(regions)
    return map(source.__getitem__, regions)
