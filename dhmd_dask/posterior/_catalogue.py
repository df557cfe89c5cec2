"""How well the model describes each sample.

The fit bends toward an odd sample, and a bright one shows every small flaw of the model, so
chi-square finds neither. The outlier score takes the residual that the sample would have had if the
components had been fitted without it, and looks for the run of features where that is largest
beside both the noise and a fixed share of the signal. An oddity that the components can take up
leaves no residual, but shows in the sample's scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.ndimage

from dhmd_dask.arrays import Array
from dhmd_dask.posterior._entries import Entries
from dhmd_dask.posterior._learned import Learned
from dhmd_dask.posterior._readout import Readout, Table
from dhmd_dask.solve import Band

_BIN, _RUNS = 8, (2, 8)
"""Features are summed in bins, and bins in runs of these lengths."""
_TOLERANCE = 0.14
"""The share of the signal by which ordinary samples differ from the model over the shortest run."""
_USUAL_DISTANCE = 2.0
"""In standard deviations."""


@dataclass(frozen=True)
class Catalogue:
    rows_are_samples: bool
    stated: bool
    """Whether chi-square is against the stated noise, or else the fitted."""

    def of(self, readout: Readout, band: Band) -> Array:
        """For each sample: its count of entries, chi-square and outlier score within this band."""
        totals, bins = [], []
        for entries in self._strips(readout, band):
            part = entries.slab.band.rows(entries.rows)
            residual = (part.values - entries.estimate) * entries.seen
            precision = part.stated() if self.stated else 1 / entries.noise_variance
            count = np.count_nonzero(entries.seen, self._axis)
            totals.append([count, (precision * residual**2).sum(self._axis)])
            bins.append(self._binned(entries, part.values, residual))
        if self.rows_are_samples:
            return np.vstack([np.hstack(totals), np.concatenate(list(map(_largest_run, bins)))])
        return np.vstack([np.sum(totals, axis=0), _largest_run(np.concatenate(bins, axis=2))])

    def _strips(self, readout: Readout, band: Band) -> Iterator[Entries]:
        """Bins that run down the rows need whole slabs."""
        for _, slab, solved in readout.solved(band):
            entries = Entries(readout.model, slab, solved)
            yield from entries.strips() if self.rows_are_samples else [entries]

    @property
    def _axis(self) -> int:
        """That of the features."""
        return int(self.rows_are_samples)

    def _binned(self, entries: Entries, values: Array, residual: Array) -> Array:
        """Sums of weight, left-out residual and signal, by sample and bin."""
        freedom = entries.freedom("column" if self.rows_are_samples else "row")
        counted = entries.seen
        if (outlier := entries.outlier).any():
            # One outlier is a cosmic ray. Several side by side are a line.
            company = scipy.ndimage.convolve1d(outlier, [1, 0, 1], self._axis, mode="constant")
            counted = counted & (company | ~outlier)
        weight = counted * freedom / entries.noise_variance
        left_out = residual / freedom
        terms = weight, weight * left_out, weight * np.abs(values - left_out)
        return np.stack([_bin_sums(term if self.rows_are_samples else term.T) for term in terms])


def _bin_sums(terms: Array) -> Array:
    whole, rest = np.hsplit(terms, [(terms.shape[1] - 1) // _BIN * _BIN])
    return np.column_stack([whole.reshape(len(terms), -1, _BIN) @ np.ones(_BIN), rest.sum(1)])


def score_distance(table: Table, learned: Learned) -> Any:
    """How much further out each sample's scores lie than is usual, in standard deviations.

    A multiple of the mean does not count, since the scale of a noisy sample is itself unsure.
    """
    modes, freedom = learned.modes, learned.n_modes - 1
    if freedom < 1:
        return 0.0
    n_features = np.count_nonzero(learned.model.columns.count)
    deviation = modes.amplitude * np.sqrt(n_features * modes.components_overlap)
    brighter = np.nan_to_num(learned.components) @ np.nan_to_num(learned.mean) / deviation
    brighter /= max(np.linalg.norm(brighter), 1e-300)
    scores = table.mean / deviation
    squares = (scores**2 + table.variance / deviation**2).sum(-1) - (scores * brighter).sum(-1) ** 2
    variance = 2 / (9 * freedom)  # The cube root of chi-square is nearly normal.
    distance = (np.cbrt(squares / freedom) - 1 + variance) / np.sqrt(variance)
    return np.maximum(distance - _USUAL_DISTANCE, 0)


def _largest_run(bins: Array) -> Array:
    """In standard deviations."""
    largest = np.zeros(bins.shape[1])
    for length in _RUNS:
        weight, residual, signal = scipy.ndimage.convolve1d(bins, np.ones(length), mode="constant")
        variance = weight + (_TOLERANCE * signal) ** 2 * _RUNS[0] / length
        largest = np.maximum(largest, (residual**2 / np.maximum(variance, 1e-300)).max(1))
    return np.sqrt(largest)
