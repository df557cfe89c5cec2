"""The loop lowers one objective, takes back what raises it, and says when it has not finished."""

import pickle
from dataclasses import dataclass, field, replace

import dask
import numpy as np
import pytest

import dhmd_dask as dhmd
from dhmd_dask import solve
from dhmd_dask.model import Lines, Model, Population, Spread
from dhmd_dask.solve._point import Point

RESOLUTION = 0.2
"""The rise in the free energy that the loop overlooks, over the statistical error."""


@dataclass
class Recorded:
    """A matrix in memory that keeps each pass, and lets `spoil` stand in for the `spoilt` ones."""

    band: solve.Band
    spoil: object = None
    spoilt: range = range(0)
    requests: list = field(default_factory=list)
    points: list = field(default_factory=list)

    def summarise(self, request):
        self.requests.append(request)
        is_spoilt = len(self.requests) - 1 in self.spoilt
        summary = (self.spoil if is_spoilt else solve.summarise)([self.band], request)
        self.points.append(Point(request, summary))
        return summary

    def sketch(self, request):
        return solve.sketched([self.band], request)


def misleading(bands, request):
    """A pass that sends the columns far beyond their minimum."""
    summary = solve.summarise(bands, request)
    gradient = summary.columns.gradient
    shove = np.random.default_rng(0).normal(0, 300, gradient.shape)
    return replace(summary, columns=replace(summary.columns, gradient=gradient + shove))


def not_finite(bands, request):
    summary = solve.summarise(bands, request)
    gradient = np.full_like(summary.columns.gradient, np.nan)
    return replace(summary, columns=replace(summary.columns, gradient=gradient))


def singular(bands, request):
    raise np.linalg.LinAlgError("Singular matrix")


@pytest.fixture(scope="module")
def descend(plant):
    case = plant(1200, 60, (1.0, 0.7, 0.5))
    seen = case.rng.random((1200, 60)) > 0.3
    band, settings = solve.Band(case.data * seen, (seen,)), solve.Settings(tolerance=0.01)
    start = solve.fit_pilot(band.run(0, 100), settings, 1200)

    def descend(*spoiling):
        matrix = Recorded(band, *spoiling)
        fit = solve.converge(matrix, start, settings)
        (slab,) = solve.Slab.each_of([band], fit.model)
        denoised = solve.solve_rows(slab).lines.mean @ fit.model.columns.mean.T
        return matrix, fit, case.error({"denoised": denoised})

    return descend


def test_the_free_energy_falls(descend):
    matrix, fit, error = descend()
    energies = np.array([point.energy for point in matrix.points if point.energy < np.inf])
    unit = matrix.points[-1].statistical_error
    assert fit.converged
    assert len(energies) > 2
    assert energies[0] > energies[1] > energies[2]
    assert (energies - np.minimum.accumulate(energies)).max() < 0.01 * unit
    assert fit.energy == energies[-1]
    assert error < 0.25


def test_a_step_that_raises_the_free_energy_is_taken_back(descend):
    (_, clean, least), (matrix, fit, error) = descend(), descend(misleading, range(2, 3))
    best, bad, retried = matrix.points[2:5]
    assert bad.energy > best.energy + RESOLUTION * best.statistical_error
    assert retried.model.damping == bad.model.damping / 2
    steps = [
        np.std(p.model.columns.mean[:, 0] - best.model.columns.mean[:, 0]) for p in (bad, retried)
    ]
    assert steps[1] == pytest.approx(steps[0] / 2, rel=0.2)
    assert fit.energy < best.energy + RESOLUTION * best.statistical_error
    assert fit.model.rank == clean.model.rank == 3
    assert error < 1.02 * least


def test_a_pass_that_fails_is_tried_again_with_a_shorter_step(descend):
    (_, _, least), (matrix, fit, error) = descend(), descend(singular, range(2, 3))
    assert matrix.requests[3].model.damping == matrix.requests[2].model.damping / 2
    assert fit.converged
    assert error < 1.01 * least


@pytest.mark.parametrize("spoil", [singular, not_finite])
def test_when_every_further_pass_fails_the_fit_is_a_step_that_did_not(descend, spoil):
    (_, _, least), (matrix, fit, error) = descend(), descend(spoil, range(2, 1000))
    assert len(matrix.requests) < 10
    assert fit.energy <= matrix.points[1].energy
    assert error < 1.05 * least


def test_a_fit_that_is_cut_short_says_so(plant, either_route):
    case = plant(600, 80, (3, 1, 0.5, 0.3))
    with (
        dask.config.set({"dhmd.most-passes": 3}),
        pytest.warns(RuntimeWarning, match="not converged"),
    ):
        result = dhmd.denoise(case.data).compute()
    assert result.attrs["converged"] == 0
    for name in ("denoised", "denoised_std", "scores", "components"):
        assert np.isfinite(result[name]).all()
    assert case.error(result) < 0.5
    assert dhmd.denoise(case.data).attrs["converged"] == 1


def test_the_sums_of_long_rows_with_gaps_grow_as_columns_times_rank():
    def size(d, rank):
        rng = np.random.default_rng(0)
        seen, loadings = rng.random((40, d)) > 0.2, rng.standard_normal((d, rank))
        spread = Spread.independent(np.full((d, rank), 0.01))
        columns = Lines(loadings, spread, np.ones(d), np.ones(d), 1.0 * seen.sum(0))
        prior = Population(np.eye(rank))
        model = Model(columns, prior, prior, None, stated=np.ones(d), floor=np.zeros(d))
        values = rng.standard_normal((40, rank)) @ loadings.T + rng.standard_normal((40, d))
        summary = solve.summarise([solve.Band(values * seen, (seen,))], solve.Request(model))
        return len(pickle.dumps(summary))

    small = size(12_000, 20)
    assert small < 3 * 8 * 12_000 * 20
    assert size(12_000, 40) < 2.1 * small
    assert size(24_000, 20) < 2.1 * small
