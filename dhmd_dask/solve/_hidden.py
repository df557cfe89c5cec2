"""What hides behind the noise levels of a few lines, found in the rows that a pass kept.

Signal that is strong in a few rows or columns passes for their noise, or for outliers, and the
scaled matrix then ignores it. Outliers that are many in one column pass for its noise too.
"""

import numpy as np

from dhmd_dask.arrays import Array, column_medians
from dhmd_dask.model import Model, Outliers
from dhmd_dask.solve._candidates import Candidates
from dhmd_dask.solve._reservoir import Reservoir
from dhmd_dask.solve._screening import MEDIAN_SQUARE

_CLIP = 10.0
"""In typical standard deviations, so that no single entry decides."""
_FEW, _MANY = 16, 2048
_FLIPS, _COHERENCE = 8, 1.25


def levels_from_below(ordinary: Reservoir, level: Array, redundancy: Array | float) -> Array:
    """Each column's `level`, or its median's if that with outliers is far likelier.

    Both are over the level that the pass used.
    """
    standard = ordinary.residual * np.sqrt(ordinary.weight / ordinary.noise[:, None])
    seen = ordinary.weight > 0
    # Outliers of one sign have moved the fit too.
    centre = column_medians(standard, seen)
    squares = (standard - centre) ** 2
    count = np.maximum(seen.sum(0), 1)
    median = column_medians(squares, seen) / MEDIAN_SQUARE + level * (1 + 1e-6 - redundancy**-2.0)
    lower, higher = (
        Outliers.cost(squares / each).sum(0) + count * np.log(each) / 2 for each in (median, level)
    )
    gained = (squares > Outliers.threshold**2 * median) & (squares < Outliers.threshold**2 * level)
    gained = gained.sum(0)
    # At their own rate, outliers cost less than the threshold that they are found by.
    lower -= gained * (Outliers.threshold**2 / 2 - np.log(count / np.maximum(gained, 1)) - 3)
    likelier = (lower + np.log(len(count) * count) < higher) & (4 * median < level)
    return np.where(likelier & (gained > 0) & (gained < count / 3), median + centre**2 / 9, level)


def hidden_component(
    read: Model,
    now: Model,
    known: Array,
    worst: Reservoir,
    ordinary: Reservoir,
    rng: np.random.Generator,
) -> Candidates | None:
    """Sign-flip parallel analysis of the loudest lines, with their noise taken to be typical.

    Flipping signs at random keeps every variance and every outlier, and undoes only what lines
    share. The pass `read` one model and led to `now`, and `known` has the loadings found since.
    """
    rows = read.row_population
    excess = np.maximum(read.columns.noise / np.median(read.columns.noise), 1)
    unit = np.sqrt(read.column_precision * excess)
    root = np.sqrt(np.vstack([worst.weight, ordinary.weight]) / rows.noise.mean)
    residual = np.vstack([worst.residual, ordinary.residual]) * np.sqrt(excess).astype(np.float32)
    if known.size:
        basis = np.linalg.qr(unit[:, None] * known)[0].astype(np.float32)
        residual -= ((root > 0) * residual.clip(-1e3, 1e3)) @ basis @ basis.T
    clipped = residual * root
    typical = column_medians(np.abs(clipped).T, root.T > 0)[:, None]
    clipped = np.clip(clipped / np.maximum(typical * 3 / _CLIP, 1), -_CLIP, _CLIP)
    # Outliers of one sign are no component.
    own = np.r_[worst.noise, ordinary.noise][:, None] / rows.noise.mean * excess
    extreme = (residual * root) ** 2 > Outliers.threshold**2 * own
    clipped -= (root > 0) * (clipped * extreme).mean(1, keepdims=True)
    spectra = [
        s.ignored_correlation
        for s in (now.row_population, now.column_population)
        if s.stated_correlation or s.correlation.clear
    ]
    bar = _COHERENCE * np.prod([s.values.max() for s in spectra if s is not None])

    is_worst = np.arange(len(root)) < len(worst.noise)
    clipped[~is_worst] -= clipped[~is_worst].mean(0)
    loud = np.argsort(-(clipped[is_worst] ** 2).sum(0))
    usually_loud = np.argsort(-(clipped[~is_worst] ** 2).sum(0))
    corners = [
        (np.flatnonzero(~is_worst), usually_loud[:_FEW]),
        (np.flatnonzero(is_worst)[:_FEW], loud[:_MANY]),
        (np.flatnonzero(is_worst), loud[:_MANY]),
    ]
    tests = [_coherence(clipped[np.ix_(*corner)], rng) for corner in corners]
    if tests[best := int(np.argmax([test[0] for test in tests]))][0] < bar:
        return None
    members = corners[best][0]
    scores, loadings = _rank_one(residual[members], root[members], tests[best][1])

    weight = root[~is_worst] ** 2
    information = np.maximum(weight @ loadings**2, 1e-30)
    usual = (weight * residual[~is_worst]) @ loadings / information
    variance = np.median(usual**2) / MEDIAN_SQUARE - np.median(ordinary.noise / information)
    # A component of a few rows starts at the threshold, where it costs the others nothing.
    size = np.sqrt(max(variance, np.sqrt(read.shape[1] / read.shape[0]) / np.median(information)))
    error = 1 / np.maximum(scores**2 @ root[members] ** 2, 1 / np.mean(loadings**2))
    mean, error = size * loadings / unit, size**2 * error / unit**2
    share = np.minimum(max(variance, 0) * loadings**2 / excess * np.median(weight), 1 - 1 / excess)
    return Candidates(mean[:, None], error[:, None], np.ones(1), share, complete=False)


def _coherence(corner: Array, rng: np.random.Generator) -> tuple[float, Array]:
    """The top eigenvalue over that under random signs, and its left vector."""
    tall = len(corner) > corner.shape[1]

    def gram(matrix: Array) -> Array:
        return np.asarray(matrix.T @ matrix if tall else matrix @ matrix.T)

    if min(corner.shape) < 2:
        return 0.0, np.zeros(len(corner))
    values, vectors = np.linalg.eigh(gram(corner))
    signs = 2 * rng.integers(2, size=(_FLIPS, *corner.shape), dtype=np.int8) - 1
    flipped = [np.linalg.eigvalsh(gram(corner * flip))[-1] for flip in signs]
    chance = np.mean(flipped) + 3 * np.std(flipped)
    left = corner @ vectors[:, -1] if tall else vectors[:, -1]
    return values[-1] / max(chance, np.sum(np.sqrt(corner.shape)) ** 2), left


def _rank_one(residual: Array, root: Array, scores: Array) -> tuple[Array, Array]:
    """Huber's estimate, by reweighted alternating least squares."""
    residual, scores = residual.astype(float), scores.astype(float)
    miss = np.abs(residual * root)
    for _ in range(8):
        typical = column_medians(miss.T, root.T > 0)[:, None] / np.sqrt(MEDIAN_SQUARE)
        weight = root**2 / np.maximum(miss / np.maximum(Outliers.threshold * typical, _CLIP), 1)
        loadings = scores @ (weight * residual) / (scores**2 @ weight + 1e-300)
        scores = (weight * residual) @ loadings / (weight @ loadings**2 + 1e-300)
        miss = np.abs((residual - np.outer(scores, loadings)) * root)
    return scores, loadings
