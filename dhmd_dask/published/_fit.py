"""What the estimator found in one matrix."""

from dataclasses import dataclass, field

import dask.array as da
import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError


@dataclass(frozen=True)
class Readout:
    """û and v̂, on the scale of u and v, whose entries are standard normal. They share a sign."""

    u: Array
    v: Array
    estimate: da.Array
    """The lazy multiple of û v̂ᵀ nearest to the signal, in the units of the input."""

    @classmethod
    def of(cls, u: Array, v: Array, factor: float, like: da.Array) -> Readout:
        left, right = (
            da.from_array(vector.astype(like.dtype), (chunks,))
            for vector, chunks in zip((factor * u, v), like.chunks, strict=True)
        )
        return cls(u, v, left[:, np.newaxis] * right)


@dataclass(frozen=True)
class Fit:
    singular_values: Array
    """The largest of A*. Above the threshold the first tends to 1, if the strength is right."""
    n_passes: int
    _multiple: float = field(repr=False)
    _readouts: tuple[Readout, Readout] | None = field(repr=False)

    @property
    def posterior_mean(self) -> Readout:
        """The read-out that reaches the limits for any Ξ and Σ."""
        return self._recovered[0]

    @property
    def unbiased(self) -> Readout:
        """û = u + noise and v̂ = v + noise. It is optimal on a side whose noise is white."""
        return self._recovered[1]

    @property
    def _recovered(self) -> tuple[Readout, Readout]:
        if self._readouts is None:
            raise InputError(
                f"the strength is {self._multiple:.3g} times the critical strength, and nothing "
                "can be recovered at or below it: the best estimate is zero"
            )
        return self._readouts
