import numpy as np
import pytest

from dhmd_dask.theory import fixed_point, whitening_limit, whitening_threshold

ROWS, COLUMNS = np.tile([0.3, 2.0], 400), np.tile([0.5, 1.5], 100)


def test_whitening_starts_at_its_threshold_and_stays_short_of_the_limit():
    threshold = whitening_threshold(ROWS, COLUMNS, 4)
    assert whitening_limit(0.999 * threshold, ROWS, COLUMNS, 4).column_overlap == 0
    for strength in threshold * np.array([1.001, 2, 100]):
        whitening = whitening_limit(strength, ROWS, COLUMNS, 4)
        best = fixed_point(strength, ROWS, COLUMNS, 4)
        assert 0 < whitening.column_overlap < best.column_overlap
        assert best.least_error < whitening.rescaled_error < whitening.error


def test_overlaps_match_an_svd_of_whitened_data():
    rng = np.random.default_rng(0)
    n, d = ROWS.size, COLUMNS.size
    strength = 1.8 * whitening_threshold(ROWS, COLUMNS, n / d)
    found = []
    for _ in range(10):
        u, v = rng.choice([-1.0, 1.0], n), rng.choice([-1.0, 1.0], d)
        signal = strength / np.sqrt(n) * np.outer(u / np.sqrt(ROWS), v / np.sqrt(COLUMNS))
        left, _, right = np.linalg.svd(signal + rng.normal(size=(n, d)), full_matrices=False)
        pairs = (u, left[:, 0] * np.sqrt(ROWS)), (v, right[0] * np.sqrt(COLUMNS))
        found.append([(x @ y) ** 2 / (x @ x) / (y @ y) for x, y in pairs])
    limit = whitening_limit(strength, ROWS, COLUMNS, n / d)
    expected = limit.row_overlap, limit.column_overlap
    assert np.mean(found, axis=0) == pytest.approx(expected, abs=0.02)
