import numpy as np
import pytest

from dhmd_dask.errors import InputError
from dhmd_dask.theory import Spectrum


def test_means_use_normalised_weights():
    spectrum = Spectrum([1, 4], [3, 1])
    assert spectrum.mean() == 1.75
    assert spectrum.mean(np.sqrt) == 1.25


def test_a_spectrum_does_not_change_with_its_source():
    source = np.ones(3)
    spectrum = Spectrum(source)
    source[0] = 5
    assert spectrum.mean() == pytest.approx(1)
    with pytest.raises(ValueError, match="read-only"):
        spectrum.values[0] = 5


def test_compression_keeps_the_moments():
    values = np.random.default_rng(0).lognormal(0, 3, 100_000)
    spectrum = Spectrum(values).compressed()
    assert spectrum.values.size <= 4096
    for power in (1, -1, -2):
        assert spectrum.mean(lambda x, p=power: x**p) == pytest.approx(np.mean(values**power), 1e-4)


@pytest.mark.parametrize(
    "arguments",
    [([],), ([1, 0],), ([np.nan],), (np.eye(2),), ([1, 2], [1]), ([1, 2], [2, -1]), ([1], [0])],
)
def test_bad_spectra_are_refused(arguments):
    with pytest.raises(InputError):
        Spectrum(*arguments)
