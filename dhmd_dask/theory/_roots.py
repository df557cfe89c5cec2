"""A bracketing root finder for positive quantities of any magnitude."""

import math
from collections.abc import Callable


def decreasing_root(f: Callable[[float], float], guess: float) -> float:
    """The x > 0 at which the decreasing function f changes sign."""
    # Imported here because scipy.optimize is slow to load and many commands never need it.
    from scipy.optimize import brentq

    def on_log_scale(log_ratio: float) -> float:
        return f(guess * math.exp(log_ratio))

    root_is_above = f(guess) > 0
    near, far = 0.0, 1.0 if root_is_above else -1.0
    while (on_log_scale(far) > 0) == root_is_above:
        near, far = far, 2 * far
    return guess * math.exp(brentq(on_log_scale, near, far, xtol=1e-14, maxiter=500))
