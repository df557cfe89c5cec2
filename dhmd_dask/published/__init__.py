"""Zhang and Mondelli's spectral estimator, for one component of known strength in known noise.

The paper's matrix is A = (λ/n) u vᵀ + Ξ^½ W Σ^½, where W has entries of variance 1/n. The rest of
this package takes √n A, whose noise covariance is Ξ ⊗ Σ. So each call here that takes data also
takes its `units`, "paper" or "data", and has no default for them.
"""

from dhmd_dask.published._estimator import Estimator
from dhmd_dask.published._fit import Fit, Readout
from dhmd_dask.published._functions import MatrixFunction

__all__ = ["Estimator", "Fit", "MatrixFunction", "Readout"]
