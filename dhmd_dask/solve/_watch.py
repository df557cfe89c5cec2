"""A watch for components that the columns in view are too few to show.

A Krylov search of all columns reads the data once for each step, and mostly finds nothing. So a
block Lanczos recurrence rides on the passes that the fit makes anyway. The matrix changes a little
between them, which rules out exact eigenvalues. But noise lengthens all vectors of a block alike,
and a component shows as one direction that grows faster, long before it passes the noise edge.
Only then are passes spent on it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._eigenproblem import Eigenproblem
from dhmd_dask.solve._found import Found
from dhmd_dask.solve._krylov import Eigenpairs, orthonormal
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._views import View, matched_view

_WIDTH = 16
_CHANCE = 150
"""Over the shorter side: a squared overlap that is well beyond chance."""
_RIDES, _MOST_PASSES = 3, 12
_LOPSIDED, _FAR = 1.8, np.log(1.5)
_TOLERANCE = 0.5
"""On a residual, over the eigenvalue's distance from the edge. Message passing does the rest."""


@dataclass
class Watch:
    rng: np.random.Generator
    blocks: tuple[Array, ...] = ()
    """The last two, newest first, over all columns."""
    probe: Array | None = None
    """What the next pass is to multiply, while the watch lasts."""
    rides: int = 0
    over: bool = False

    def begin(self, problem: Eigenproblem, leads: Array) -> None:
        """`leads` are the vectors that a search left just under the edge."""
        if self.over or self.probe is not None:
            return
        spare = self.rng.standard_normal((len(leads), _WIDTH))
        self.blocks, self.rides = (), 0
        self._aim(problem, np.hstack([leads, spare])[:, :_WIDTH])

    def end(self) -> None:
        self.probe, self.over = None, True

    def review(self, model: Model, *, hopeful: bool) -> None:
        """Better noise levels may show that the columns in view are enough after all."""
        if self.probe is not None and not (hopeful and matched_view(model, thrifty=True).partial):
            self.probe = None

    def view(self, model: Model) -> View | None:
        return None if self.probe is None else matched_view(model, thrifty=True, probe=self.probe)

    def follow(self, problem: Eigenproblem, room: int, *, settled: bool) -> Found | None:
        """After a pass with `view`, which left the model `settled` or not.

        Until it is, a search would find the known components again.
        """
        residual = problem.residual
        earlier, dual = orthonormal(np.hstack(self.blocks)[residual.columns], problem.metric)
        image = problem.probed() @ _innocent(problem, self.blocks[0][residual.columns])
        image -= earlier @ (dual.T @ image)
        promising = _stands_out(np.linalg.eigvalsh(image.T @ problem.metric(image))[::-1])
        block, self.rides = self._aim(problem, image), self.rides + 1
        if self.rides < _RIDES - promising or (promising and not settled):
            return None
        self.end()
        if not promising:
            return None
        pairs = problem.solve(block, partial(_decided, problem))
        if not (count := problem.count(pairs)):
            return None
        if 2 * count > _WIDTH or not problem.reaches_the_threshold(pairs):
            self.over = False
            self.begin(problem, block[:, :0])
        return replace(problem.found(pairs, min(count, room))[0], shortfall=1.0)

    def _aim(self, problem: Eigenproblem, vectors: Array) -> Array:
        block = orthonormal(vectors, problem.metric)[0]
        self.blocks = (problem.residual.widened(block), *self.blocks[:1])
        self.probe = problem.probe(block)
        return block


def _innocent(problem: Eigenproblem, block: Array) -> Array:
    """The combinations of a block that did not follow a known component on its way."""
    overlap = problem.along_known(block)
    shares, axes = np.linalg.eigh(overlap.T @ overlap)
    count = np.count_nonzero(shares < _CHANCE / problem.residual.model.short_side)
    return np.asarray(axes[:, : max(count, _WIDTH // 2)])


def _decided(problem: Eigenproblem, pairs: Eigenpairs) -> bool:
    rest = pairs.values[problem.count(pairs) :]
    rising = 2 * len(rest) >= _WIDTH and _stands_out(rest)
    settled = (
        pairs.n_products > 1 + (len(rest) == len(pairs.values))
        and problem.accurate(pairs, _TOLERANCE)
        and not rising
    )
    return settled or pairs.n_products >= _MOST_PASSES


def _stands_out(values: Array) -> bool:
    """Whether the first of these falling values lies outside the cluster of the others."""
    logs = np.log(values.clip(1e-300))
    above, below = logs[0] - np.median(logs), np.median(logs) - logs[-1]
    return bool(above > min(_LOPSIDED * below, _FAR))
