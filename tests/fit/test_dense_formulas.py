"""One pass, against the equations of message passing with a matrix for each line.

    H_i = (p_i P)⁻¹ + Σ_j w_ij v_j v_jᵀ        C_i = H_i⁻¹
    u_i = (H_i + Σ_j w_ij D_j)⁻¹ Σ_j w_ij (A_ij − m_j) v_j

and the mirror image for the columns. The levels of the lines are taken as the pass gives them.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dhmd_dask import solve
from dhmd_dask.model import Brightness, Levels, Lines, Model, Population, Spread

N, D = 90, 70
SOLVED = 0.01
"""The squared error that the solver may leave in a score, over its posterior variance."""

any_weights = pytest.mark.parametrize("kind", ["product", "gaps", "ivar", "gaps and ivar"])
centred_or_not = pytest.mark.parametrize("offset", [None, "column"])


def covariances(spread):
    return np.einsum("ak,ik,bk->iab", spread.basis, spread.core, spread.basis)


def dense(weights, values, means, variances, priors, with_offset=0):
    """The means and Hessians of some lines, given the other side's means and covariances."""
    hessian = np.linalg.inv(priors) + np.einsum("ij,ja,jb->iab", weights, means, means)
    onsager = np.einsum("ij,jab->iab", weights, variances)
    field = (weights * values) @ means - with_offset
    return np.linalg.solve(hessian + onsager, field[..., None])[..., 0], hessian


def misses(found, expected, hessian):
    """Each line's mean squared error, in posterior variances."""
    return np.einsum("ia,iab,ib->i", found - expected, hessian, found - expected) / found.shape[1]


@dataclass
class Pass:
    band: solve.Band
    model: Model

    def __post_init__(self):
        (slab,) = solve.Slab.each_of([self.band], self.model)
        self.rows = solve.solve_rows(slab).lines
        model, columns, parts = self.model, self.model.columns, self.model.components
        self.weights = self.band.stated() / np.outer(self.rows.noise, columns.noise)
        self.scores = self.rows.mean[:, parts]
        self.expected, self.hessian = dense(
            self.weights,
            self.band.values - (columns.mean[:, 0] if model.offset else 0),
            columns.mean[:, parts],
            model.in_sample * covariances(columns.spread)[:, parts, parts],
            self.rows.scale[:, None, None] * model.row_population.covariance,
            bool(model.offset and model.in_sample)
            * (self.weights @ covariances(columns.spread)[:, 0, parts]),
        )


def problem(kind, offset, rank=3):
    """Data, and a model whose columns are uncertain enough for their variances to matter."""
    rng, slots = np.random.default_rng(0), rank + bool(offset)
    root = np.tril(rng.normal(0, 0.3, (rank, rank))) + np.diag(np.linspace(1.5, 0.8, rank))
    loadings, noise = rng.standard_normal((D, slots)), rng.lognormal(0, 0.5, D)
    scores = np.c_[np.ones((N, slots - rank)), rng.standard_normal((N, rank)) @ root.T]
    stated = rng.lognormal(0, 0.5, D)
    ivar = [rng.lognormal(0, 0.7, (N, 1)), stated[None]]
    if "ivar" in kind:
        ivar.append(rng.lognormal(0, 0.8, (N, D)))
    errors = np.sqrt(noise / solve.Band(np.empty((N, D)), tuple(ivar)).stated())
    values = scores @ loadings.T + errors * rng.lognormal(0, 0.3, (N, 1)) * rng.normal(size=(N, D))
    seen = rng.random((N, D)) > 0.35 * ("gaps" in kind)
    basis = np.eye(slots) + rng.normal(0, 0.05, (slots, slots))
    spread = Spread(basis, 0.06 * rng.uniform(0.8, 1.2, (D, slots)))
    model = Model(
        Lines(loadings, spread, noise, np.ones(D), seen.sum(0).astype(float)),
        Population(root @ root.T, Levels(weight=5.0), Brightness(exponent=0.5, weight=6.0)),
        Population(np.eye(rank)),
        offset,
        stated,
        floor=np.zeros(D),
    )
    return solve.Band(values * seen, (*ivar, seen)), model


@centred_or_not
@pytest.mark.parametrize(("rank", "in_sample"), [(1, True), (4, False)])
def test_means_are_exact_for_product_noise_where_no_variance_couples_them(offset, rank, in_sample):
    band, model = problem("product", offset, rank)
    done = Pass(band, replace(model, in_sample=in_sample))
    assert_allclose(done.scores, done.expected, atol=1e-9)


@centred_or_not
def test_variances_are_exact_for_product_noise(offset):
    done = Pass(*problem("product", offset))
    parts = done.model.components
    found = covariances(done.rows.spread)[:, parts, parts]
    assert_allclose(found, np.linalg.inv(done.hessian), atol=1e-11)


@any_weights
@centred_or_not
@pytest.mark.parametrize("in_sample", [True, False], ids=["fitted rows", "new rows"])
def test_means_are_within_the_tolerance_of_the_solver(kind, offset, in_sample):
    band, model = problem(kind, offset)
    done, other = (Pass(band, replace(model, in_sample=x)) for x in (in_sample, not in_sample))
    miss = misses(done.scores, done.expected, done.hessian)
    # The solver measures its error along the diagonal, so a single row may be a little over.
    assert miss.mean() < SOLVED / 2
    assert miss.max() < 2 * SOLVED
    assert misses(done.scores, other.expected, done.hessian).mean() > 10 * SOLVED


@pytest.mark.parametrize("kind", ["gaps", "ivar", "gaps and ivar"])
def test_variances_are_near_for_other_weights(kind):
    done = Pass(*problem(kind, None))
    ratio = done.rows.spread.variances() / np.einsum("iaa->ia", np.linalg.inv(done.hessian))
    assert np.median(ratio) == pytest.approx(1, abs=0.1)


@any_weights
@centred_or_not
@pytest.mark.parametrize("cuts", [(0, N), (0, 1, 37, N)], ids=["one band", "three bands"])
def test_the_sums_of_a_pass_are_those_of_the_whole_matrix(kind, offset, cuts):
    band, model = problem(kind, offset)
    bands = list(map(band.run, cuts, cuts[1:], strict=False))
    summary, parts = solve.summarise(bands, solve.Request(model)), [Pass(b, model) for b in bands]
    u, weights = np.vstack([p.rows.mean for p in parts]), np.vstack([p.weights for p in parts])
    spreads = np.vstack([covariances(p.rows.spread) for p in parts])
    scale = np.concatenate([p.rows.scale for p in parts])
    precision = model.stated / model.columns.noise
    residual, relative = band.values - u @ model.columns.mean.T, weights / precision
    columns, rows = summary.columns, summary.rows

    def same(found, expected):
        assert_allclose(found, expected, rtol=1e-8, atol=1e-8)

    same(columns.gradient * np.sqrt(precision)[:, None], (weights * residual).T @ u)
    same(columns.squares, (weights * residual**2).sum(0))
    same(columns.weight, relative.sum(0))
    same(columns.count, (weights > 0).sum(0))
    same(rows.signal, np.einsum("i,ia,ib->ab", relative.mean(1), u, u))
    same(rows.onsager, np.einsum("i,iab->ab", relative.mean(1), spreads))
    same(rows.prior_moment, (u.T / scale) @ u)
    same(rows.prior_spread, np.einsum("i,iab->ab", 1 / scale, spreads))
    first, second = np.triu_indices(model.slots)
    hessians = np.einsum("ij,ia,ib->jab", relative, u, u)[:, first, second]
    same(
        np.broadcast_to(columns.hessian + rows.product_signal[first, second], hessians.shape),
        hessians,
    )


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_converged_fit_solves_the_equations_of_the_columns(plant, gaps):
    case = plant(300, 80, (0.5, 0.3))
    seen = case.rng.random((300, 80)) >= gaps
    band = solve.Band(case.data * seen, (seen,))
    fit = solve.fit_in_memory(band, solve.Settings(None, outliers=False, tolerance=1e-3))
    assert fit.model.rank == 2
    done, columns = Pass(band, fit.model), fit.model.columns
    priors = columns.scale[:, None, None] * fit.model.column_population.covariance
    (expected, hessian), (uncorrected, _) = (
        dense(done.weights.T, band.values.T, done.scores, c * covariances(done.rows.spread), priors)
        for c in (1, 0)
    )
    assert misses(columns.mean, expected, hessian).mean() < SOLVED
    assert misses(columns.mean, uncorrected, hessian).mean() > 10 * SOLVED
    variances = np.einsum("jaa->ja", np.linalg.inv(hessian))
    assert_allclose(columns.spread.variances(), variances, rtol=0.1 if gaps else 0.02)
