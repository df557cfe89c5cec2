"""What can be recovered from A = (λ/n) u vᵀ + Ξ^½ W Σ^½, in the limit of a large n x d matrix.

u and v have standard normal entries and W has entries of variance 1/n. In the code λ is
`strength`, n/d is `aspect`, and `rows` and `columns` are the eigenvalues of Ξ and Σ. Data whose
noise covariance is Ξ ⊗ Σ are √n A, so a component's rms per entry, its `amplitude`, is λ/√n.
An overlap is a squared cosine.
"""

from dhmd_dask.theory._fixed_point import FixedPoint, critical_strength, fixed_point
from dhmd_dask.theory._planning import amplitude_for_overlap, faintest_amplitude, rows_needed
from dhmd_dask.theory._spectrum import Spectrum, SpectrumLike, as_spectrum
from dhmd_dask.theory._stationary import StationaryLimit, stationary_limit
from dhmd_dask.theory._whitening import WhiteningLimit, whitening_limit, whitening_threshold

__all__ = [
    "FixedPoint",
    "Spectrum",
    "SpectrumLike",
    "StationaryLimit",
    "WhiteningLimit",
    "amplitude_for_overlap",
    "as_spectrum",
    "critical_strength",
    "faintest_amplitude",
    "fixed_point",
    "rows_needed",
    "stationary_limit",
    "whitening_limit",
    "whitening_threshold",
]
