import numpy as np
import pytest
from scipy import linalg

from dhmd_dask import noise
from dhmd_dask.errors import InputError

SIZE = 300
VARIANCES = np.random.default_rng(0).lognormal(size=SIZE)


def samples_of(truth, count, gaps=0.0):
    rng = np.random.default_rng(1)
    samples = truth.sample(rng, count).T + rng.normal(0, 100, truth.size)
    return np.where(rng.random(samples.shape) < gaps, np.nan, samples)


def divergence(estimate, truth):
    """Twice the Kullback-Leibler divergence, per line."""
    ratios = linalg.eigvalsh(truth.dense(), estimate.dense())
    return np.mean(ratios - 1 - np.log(ratios))


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("count", [20, 100, 1000])
@pytest.mark.parametrize(
    "truth", [noise.Diagonal(VARIANCES), noise.Scaled(noise.AR(0.7, SIZE), VARIANCES)]
)
def test_simple_noise_costs_little_more_than_its_variances(truth, count, gaps):
    estimate = noise.from_samples(samples_of(truth, count, gaps))
    assert type(estimate) is type(truth)
    assert divergence(estimate, truth) < 2.5 / (count * (1 - gaps))


def test_equal_variances_are_pooled():
    estimate = noise.from_samples(samples_of(noise.Diagonal(np.full(SIZE, 4.0)), 30))
    assert np.median(np.abs(estimate.variances - 4)) < 0.25


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_correlation_that_varies_along_the_axis_is_followed(gaps):
    neighbours = 0.2 + 0.25 * np.sin(np.arange(SIZE) / 9)
    truth = noise.Scaled(noise.Banded([np.ones(SIZE), neighbours]), VARIANCES)
    matrix = noise.from_samples(samples_of(truth, 200, gaps)).dense()
    found = matrix.diagonal(1) / np.sqrt(matrix.diagonal()[1:] * matrix.diagonal()[:-1])
    assert np.std(found - neighbours[:-1]) < 0.45 * np.std(neighbours)


@pytest.mark.parametrize(("count", "gaps"), [(100, 0), (100, 0.1), (1000, 0)])
def test_shared_modes_are_kept(count, gaps):
    factors = 0.5 * np.random.default_rng(2).normal(size=(SIZE, 2))
    truth = noise.Scaled(noise.LowRankPlusDiagonal(factors, np.ones(SIZE)), VARIANCES)
    estimate = noise.from_samples(samples_of(truth, count, gaps))
    assert divergence(estimate, truth) < 6 / count
    assert divergence(estimate, truth) < divergence(noise.Diagonal(truth.diagonal()), truth) / 5


def test_a_long_axis_stays_structured():
    estimate = noise.from_samples(samples_of(noise.AR([0.5, 0.2], 20_000), 15))
    assert estimate.correlation.coefficients[:2] == pytest.approx([0.5, 0.2], abs=0.03)


def test_dead_lines_get_a_typical_variance():
    samples = samples_of(noise.Diagonal(VARIANCES), 50)
    samples[:, 3], samples[1:, 4], samples[:, 5], samples[7] = np.nan, np.nan, 0.1, np.nan
    variances = noise.from_samples(samples).diagonal()
    assert variances[3:6] == pytest.approx(np.median(VARIANCES), rel=0.2)


@pytest.mark.parametrize("samples", [np.ones(5), np.ones((5, 5)), np.eye(2), [[np.inf]]])
def test_unusable_samples_are_refused(samples):
    with pytest.raises(InputError, match="noise_only"):
        noise.from_samples(samples)
