"""Which parts of a large array to look at, so that only a few of its chunks are read."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dhmd_dask.arrays import Array

type Cuts = Mapping[Hashable, Sequence[slice]]
"""For each dimension, the runs of positions that are taken."""

_MOST_READ = 2**26
"""Entries in the chunks that are touched: four of the engine's bands."""
_RUNS = 4


@dataclass(frozen=True)
class Region:
    """Whole chunks from across the data."""

    spans: Cuts

    @classmethod
    def of(cls, edges: Mapping[Hashable, Array]) -> Self:
        """`edges` has the borders of the chunks along each dimension, from 0 to its size."""
        counts = {dim: len(borders) - 1 for dim, borders in edges.items()}
        chunk = math.prod(int(np.diff(borders).max()) for borders in edges.values())
        while (touched := math.prod(counts.values())) > _RUNS and touched * chunk > _MOST_READ:
            widest = max(counts, key=counts.__getitem__)
            counts[widest] = min(counts[widest] - 1, max(_RUNS, counts[widest] // 2))
        return cls({dim: _spans(borders, counts[dim]) for dim, borders in edges.items()})

    def size(self, dims: Sequence[Hashable]) -> int:
        return math.prod(sum(map(_length, self.spans[dim])) for dim in dims)

    def runs(self, dims: Sequence[Hashable], most: int) -> Cuts:
        """At most this many positions, in runs so that neighbours stay neighbours."""
        cuts = {}
        n_runs = _RUNS if len(dims) == 1 else 2
        for taken, dim in enumerate(sorted(dims, key=lambda dim: self.size([dim]))):
            wanted = min(self.size([dim]), max(1, int(most ** (1 / (len(dims) - taken)))))
            whole = wanted == self.size([dim])
            cuts[dim] = self.spans[dim] if whole else _runs(self.spans[dim], wanted, n_runs)
            most //= wanted
        return cuts

    def window(self, dim: Hashable, most: int) -> list[slice]:
        """One unbroken run."""
        return _runs(self.spans[dim], most, 1)


def positions(runs: Sequence[slice]) -> Array:
    return np.concatenate([np.arange(run.start, run.stop, run.step) for run in runs])


def _length(run: slice) -> int:
    return int(run.stop - run.start)


def _spread(count: int, among: int) -> list[int]:
    """The middles of `count` equal parts."""
    return [(2 * part + 1) * among // (2 * count) for part in range(count)]


def _spans(edges: Array, count: int) -> list[slice]:
    n_chunks = len(edges) - 1
    if count == n_chunks:
        return [slice(0, int(edges[-1]))]
    n_spans = min(count, _RUNS)
    width = count // n_spans
    firsts = [middle - width // 2 for middle in _spread(n_spans, n_chunks)]
    return [slice(int(edges[first]), int(edges[first + width])) for first in firsts]


def _runs(spans: Sequence[slice], wanted: int, n_runs: int) -> list[slice]:
    n_runs = min(n_runs, wanted)
    chosen = [spans[index] for index in _spread(min(n_runs, len(spans)), len(spans))]
    each = n_runs // len(chosen)
    runs = []
    for span in chosen:
        length = max(1, min(wanted // len(chosen), _length(span)) // each)
        starts = [span.start + middle - length // 2 for middle in _spread(each, _length(span))]
        runs += [slice(start, start + length) for start in starts]
    return runs
