import numpy as np
import pytest

from dhmd_dask.errors import InputError
from dhmd_dask.theory import Spectrum, critical_strength, fixed_point, whitening_threshold

ROWS = Spectrum([0.1, 1.1], [1, 9])
COLUMNS = Spectrum([0.5, 1.5])
ASPECT = 4


def test_thresholds_match_high_precision_values():
    assert critical_strength(ROWS, COLUMNS, ASPECT) == pytest.approx(0.639777011, rel=1e-8)
    assert whitening_threshold(ROWS, COLUMNS, ASPECT) == pytest.approx(0.908295106, rel=1e-8)


@pytest.mark.parametrize(
    ("strength", "expected"),
    [
        (0.6, (0, 0, 0, 0, 1)),
        (0.7, (0.202218136, 0.186051409, 0.0368299093, 0.0222834294, 0.995813154)),
        (1, (0.754747805, 0.713092592, 0.189581729, 0.151300357, 0.911251989)),
        (2, (1.34427605, 1.1755524, 0.557101063, 0.540346627, 0.527352944)),
    ],
)
def test_limits_match_high_precision_values(strength, expected):
    limit = fixed_point(strength, ROWS, COLUMNS, ASPECT)
    found = (
        limit.row_alignment,
        limit.column_alignment,
        limit.row_overlap,
        limit.unbiased_row_overlap,
        limit.least_error,
    )
    assert found == pytest.approx(expected, rel=2e-8)


@pytest.mark.parametrize("multiple", [1 + 1e-10, 1.001, 1.5, 30, 1e4, 1e8])
@pytest.mark.parametrize(("row_unit", "column_unit"), [(1, 1), (1e-170, 1e30), (1e160, 1e100)])
@pytest.mark.parametrize("aspect", [1e-3, 4, 1e6])
def test_shifts_reduce_to_mean_precisions(multiple, row_unit, column_unit, aspect):
    rng = np.random.default_rng(0)
    rows, columns = row_unit * rng.lognormal(0, 3, 200), column_unit * rng.lognormal(0, 1, 100)
    strength = multiple * critical_strength(rows, columns, aspect)
    limit = fixed_point(strength, rows, columns, aspect)
    assert limit.row_overlap > 0
    assert limit.row_shift / (strength**2 * np.mean(1 / columns) / aspect) == pytest.approx(
        1, 1e-11
    )
    assert limit.column_shift / (strength**2 * np.mean(1 / rows)) == pytest.approx(1, 1e-11)


@pytest.mark.parametrize("multiple", [1 + 1e-8, 2, 1e8])
def test_white_noise_has_the_known_closed_form(multiple):
    power = multiple**2 * np.sqrt(ASPECT)
    limit = fixed_point(np.sqrt(power), [1.0], [1.0], ASPECT)
    row_miss = ASPECT * (1 + power) / (power * (power + ASPECT))
    column_miss = (ASPECT + power) / (power * (power + 1))
    error = row_miss + column_miss - row_miss * column_miss
    assert limit.row_overlap == pytest.approx(1 - row_miss, rel=1e-6, abs=0)
    assert limit.whitened_column_overlap == pytest.approx(1 - column_miss, rel=1e-6, abs=0)
    assert limit.least_error == pytest.approx(error, rel=1e-9, abs=0)


def test_transposing_swaps_the_sides():
    limit = fixed_point(1.3, ROWS, COLUMNS, ASPECT)
    mirror = fixed_point(1.3 / np.sqrt(ASPECT), COLUMNS, ROWS, 1 / ASPECT)
    for field in ("{}_overlap", "whitened_{}_overlap", "unbiased_{}_overlap", "{}_signal"):
        assert getattr(limit, field.format("column")) == pytest.approx(
            getattr(mirror, field.format("row"))
        )


def test_strengths_within_rounding_of_the_threshold_give_no_overlap():
    strength = critical_strength(ROWS, COLUMNS, ASPECT)
    for _ in range(20):
        assert 0 <= fixed_point(strength, ROWS, COLUMNS, ASPECT).row_overlap < 1e-12
        strength = np.nextafter(strength, 1)


@pytest.mark.parametrize(("strength", "aspect"), [(-1, 1), (np.nan, 1), (1, 0), (1, np.inf)])
def test_bad_numbers_are_refused(strength, aspect):
    with pytest.raises(InputError):
        fixed_point(strength, ROWS, COLUMNS, aspect)
