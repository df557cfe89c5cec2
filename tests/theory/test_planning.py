import numpy as np
import pytest

from dhmd_dask.errors import InputError
from dhmd_dask.theory import amplitude_for_overlap, faintest_amplitude, fixed_point, rows_needed

ROWS = np.random.default_rng(0).lognormal(size=50) * 1e-34
COLUMNS = np.random.default_rng(1).lognormal(size=40)


def limit_at(amplitude, n_rows, n_columns=300):
    return fixed_point(amplitude * np.sqrt(n_rows), ROWS, COLUMNS, n_rows / n_columns)


def test_faintest_amplitude_in_white_noise():
    assert faintest_amplitude([9.0], [1.0], 1000, 10) == pytest.approx(3 / 10)


@pytest.mark.parametrize("side", ["row", "column"])
@pytest.mark.parametrize("overlap", [0, 1e-3, 0.5, 0.9999])
def test_amplitude_gives_the_wanted_overlap(overlap, side):
    limit = limit_at(amplitude_for_overlap(overlap, ROWS, COLUMNS, 5000, 300, side=side), 5000)
    assert getattr(limit, f"{side}_overlap") == pytest.approx(overlap)


@pytest.mark.parametrize("overlap", [0, 0.5, 0.99])
def test_rows_needed_is_the_fewest_that_suffice(overlap):
    needed = rows_needed(1e-19, overlap, ROWS, COLUMNS, 300)
    assert limit_at(1e-19, needed - 1).column_overlap <= overlap
    assert limit_at(1e-19, needed).column_overlap > overlap


@pytest.mark.parametrize(("amplitude", "overlap"), [(0, 0.5), (1, 1), (1, -0.1), (1, np.nan)])
def test_impossible_questions_are_refused(amplitude, overlap):
    with pytest.raises(InputError):
        rows_needed(amplitude, overlap, ROWS, COLUMNS, 300)
