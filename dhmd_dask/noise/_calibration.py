"""Mending an approximate spectrum with moments that are known better."""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.theory import Spectrum

_POWERS = np.array([[1.0], [-1.0], [-2.0]])


def moments(spectrum: Spectrum) -> Array:
    """E[x], E[1/x] and E[1/x²]."""
    return np.asarray(spectrum.values**_POWERS @ spectrum.weights)


def calibrated(rough: Spectrum, wanted: Array) -> Spectrum:
    """Change the weights as little as possible to give the `wanted` moments."""
    terms = rough.values**_POWERS / wanted[:, None]
    present = terms @ rough.weights
    centred = terms - present[:, None]
    # In a narrow spectrum the three moments say almost the same; the ridge keeps that harmless.
    spread = (centred * rough.weights) @ centred.T + 1e-3 * np.eye(len(wanted))
    tilt = 1 + np.linalg.solve(spread, 1 - present) @ centred
    return Spectrum(rough.values, rough.weights * np.maximum(tilt, 0))
