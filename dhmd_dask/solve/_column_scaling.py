"""The weights F1 on the columns, and the read-out that turns an eigenvector into a posterior."""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise import Covariance
from dhmd_dask.solve._views import saturated
from dhmd_dask.theory._spikes import Scaling, Spike


@dataclass(frozen=True)
class ColumnScaling:
    """F1 for columns whose signal is white and whose noise has this covariance, Σ."""

    noise: Covariance
    shift: float

    def metric(self, vectors: Array) -> Array:
        """F1² = (Σ (β + Σ))⁻¹, up to a factor."""
        return self.noise.solve(self.noise.solve(vectors, self.shift))

    def classes(self, lines: float) -> Scaling:
        spectrum = self.noise.spectrum().compressed(512)
        signal = 1 / spectrum.values
        return Scaling(saturated(signal, self.shift), signal, lines * spectrum.weights)

    def posterior(self, spike: Spike, vector: Array, image: Array) -> tuple[Array, Array, float]:
        """The mean and variance of t v from an eigenvector, and the boost of that variance.

        `image` is the eigenvector with its part along the known components put back.
        """
        noise, classes = self.noise, self.classes(self.noise.size)
        shrunk = noise.solve(vector, self.shift)
        total = classes.signal + spike.field_noise
        size = classes.total(classes.gain(spike.feedback) ** 2 * total)
        field = (image - spike.feedback * shrunk) * np.sqrt(size / (shrunk @ noise.solve(shrunk)))
        mean = noise.solve(field, 1 / spike.field_noise) / spike.field_noise
        variance = 1 / (1 / noise.diagonal() + spike.field_noise)
        variance *= classes.total(1 / total) / variance.sum()
        boost = classes.total(classes.signal / total) / np.sum(variance / noise.diagonal())
        return np.sqrt(spike.energy) * mean, spike.energy * spike.field_noise * variance, boost
