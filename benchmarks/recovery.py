"""How much of the planted signal a fit recovered."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from workloads import Workload


@dataclass(frozen=True)
class Accuracy:
    rank: int
    found: int
    error: float
    """The squared error of the signal, over the reference's."""
    shortfalls: list[float]
    """How far each planted component's overlap on the shorter side is below the reference's."""

    def __str__(self) -> str:
        errors = f"error {self.error:.3f} x, worst overlap {max(self.shortfalls):.3f} short"
        return f"rank {self.rank}, {self.found} found, {errors}"


def accuracy(
    workload: Workload, result: xr.Dataset, converged: xr.Dataset | None = None
) -> Accuracy:
    """Against a converged fit, or else the limit for complete data under product noise."""
    truth = workload.truth
    side = "row" if workload.shape[0] < workload.shape[1] else "column"
    if converged is None:
        least, best = truth.least_error + truth.mean_error, truth[f"{side}_overlap_limit"].values
    else:
        least, best = _error_and_overlaps(workload, converged, side)
    error, reached = _error_and_overlaps(workload, result, side)
    count = found(workload, result["components"].values)
    return Accuracy(result.sizes["mode"], count, error / least, (best - reached).tolist())


def found(workload: Workload, components: np.ndarray) -> int:
    return int(np.count_nonzero(overlaps(workload, components) > 0.5))


def overlaps(workload: Workload, vectors: np.ndarray, side: str = "column") -> np.ndarray:
    """The squared cosine of each planted vector with the span of the fitted ones."""
    planted = workload.truth[f"{side}_factors"].values.astype(float)
    span = np.linalg.qr(vectors.reshape(len(vectors), -1).T)[0]
    return ((span.T @ planted) ** 2).sum(0) / (planted**2).sum(0)


def _error_and_overlaps(
    workload: Workload, result: xr.Dataset, side: str
) -> tuple[float, np.ndarray]:
    truth, scores = workload.truth, result["scores"].values
    components = result["components"].values.reshape(scores.shape[1], -1)
    left = np.column_stack([scores, np.ones(len(scores)), -truth["row_factors"].values])
    right = np.column_stack(
        [components.T, result["column_mean"].values.ravel(), truth["column_factors"]]
    )
    error = float(np.sum((left.T @ left) * (right.T @ right)))
    return error, overlaps(workload, scores.T if side == "row" else components, side)
