"""The spectrum of a long covariance that varies along its axis."""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise._calibration import calibrated
from dhmd_dask.noise._covariance import Covariance
from dhmd_dask.noise._eigen import eigenvalues
from dhmd_dask.theory import Spectrum

_SECTION_LINES = 256
_SECTIONS = 96
_PROBE_ENTRIES = 2**23


def spectrum_from_sections(covariance: Covariance) -> Spectrum:
    """Eigenvalues of short sections, reweighted to match E[C], E[1/C] and E[1/C²] of the whole."""
    unit = float(covariance.diagonal().mean())
    starts = np.arange(0, covariance.size, _SECTION_LINES)
    values, weights = [], []
    for index, weight in _chosen_sections(covariance.diagonal() / unit, starts):
        start = int(starts[index])
        stop = min(start + _SECTION_LINES, covariance.size)
        values.append(eigenvalues(covariance.restricted(start, stop).dense()) / unit)
        weights.append(np.full(values[-1].size, weight))
    rough = Spectrum(np.concatenate(values), np.concatenate(weights))
    return calibrated(rough, np.array([1, *_inverse_moments(covariance, unit)])).scaled(unit)


def _chosen_sections(variances: Array, starts: Array) -> list[tuple[int, float]]:
    """A systematic sample with its weights. It favours the extreme lines, which set the moments."""
    shares = [np.add.reduceat(variances**power, starts) for power in (0, 1, -2)]
    importance = np.mean([share / share.sum() for share in shares], axis=0)
    chances = np.minimum(_SECTIONS * importance, 1) if starts.size > _SECTIONS else importance**0
    order = np.argsort(importance)
    chosen = order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0]
    return [(index, 1 / chances[index]) for index in chosen]


def _inverse_moments(covariance: Covariance, unit: float) -> tuple[float, float]:
    """E[1/C] and E[1/C²] for C in this unit, from random signs.

    Each probe is a comb with widely spaced teeth, so near neighbours add no sampling error.
    """
    size, rng = covariance.size, np.random.default_rng(0)
    spacing = int(np.clip(_PROBE_ENTRIES // size, 4, 512))
    batch = max(1, _PROBE_ENTRIES // (8 * size))
    first = second = 0.0
    for start in range(0, spacing, batch):
        offsets = range(start, min(start + batch, spacing))
        probes = np.zeros((size, len(offsets)), order="F")
        for probe, offset in zip(probes.T, offsets, strict=True):
            probe[offset::spacing] = rng.choice([-1.0, 1.0], probe[offset::spacing].size)
        solved = unit * covariance.solve(probes)
        first += np.sum(probes * solved)
        second += np.sum(solved**2)
    return first / size, second / size
