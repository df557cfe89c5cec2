"""The choices that shape a model and its results, checked. They are saved with it."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from dhmd_dask.errors import InputError

type Bounds = tuple[float | None, float | None]
type LikelihoodChoice = Literal["auto", "normal", "poisson"]
type SmoothChoice = Literal["auto", False] | str | Sequence[str]


@dataclass
class Options:
    """See `Denoiser`."""

    n_components: int | Literal["auto"] = "auto"
    max_components: int | None = None
    center: bool = True
    normalize: bool = False
    likelihood: LikelihoodChoice = "auto"
    outliers: Literal["auto", False] = "auto"
    smooth: SmoothChoice = "auto"
    local: Literal["auto", False] = "auto"
    use_coslat: bool = False
    bounds: Bounds | None = None
    max_extrapolation: int | None = None
    random_state: int | None = 0

    def __post_init__(self) -> None:
        self.n_components = _count("n_components", self.n_components, "auto")
        for name in ("max_components", "max_extrapolation", "random_state"):
            setattr(self, name, _count(name, getattr(self, name), None))
        for name in ("center", "normalize", "use_coslat"):
            setattr(self, name, _switch(name, getattr(self, name)))
        for name, choices in (
            ("likelihood", get_args(LikelihoodChoice.__value__)),
            ("outliers", ("auto", False)),
            ("local", ("auto", False)),
        ):
            value = getattr(self, name)
            if not (isinstance(value, str | bool) and value in choices):
                raise InputError(f"{name} is {value!r}; give {' or '.join(map(repr, choices))}")
        self.bounds, self.smooth = _bounds(self.bounds), _dimensions(self.smooth)

    def check_noise(self, *, is_given: bool) -> None:
        """Refuse a second account of the noise, where the likelihood is one."""
        if is_given and self.likelihood == "poisson":
            raise InputError(
                "the Poisson likelihood takes the noise from the signal; leave out ivar, sigma, "
                "variance, row_cov and column_cov, or choose the normal likelihood"
            )

    @property
    def changed(self) -> list[str]:
        """Those that are not the defaults, as they would be typed."""
        defaults = vars(Options())
        return [f"{key}={value!r}" for key, value in vars(self).items() if value != defaults[key]]


def _count(name: str, value: Any, automatic: str | None) -> Any:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0:
        return int(value)
    if value is automatic or (isinstance(value, str) and value == automatic):
        return value
    raise InputError(f"{name} is {value!r}; give a whole number, zero or more, or {automatic!r}")


def _switch(name: str, value: Any) -> bool:
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise InputError(f"{name} must be True or False")
    return bool(value)


def _dimensions(value: Any) -> SmoothChoice:
    if value is False or (isinstance(value, str) and value == "auto"):
        return value
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise InputError(f"smooth is {value!r}; give 'auto', False, or the names of dimensions")
    return tuple(names)


def _bounds(value: Any) -> Bounds | None:
    if value is None:
        return None
    try:
        low, high = value
        low, high = (
            float(-math.inf if low is None else low),
            float(math.inf if high is None else high),
        )
    except TypeError, ValueError:
        low = high = math.nan
    if not low < high:
        raise InputError(f"bounds is {value!r}; give (low, high) in order, with None for no bound")
    if math.isinf(low) and math.isinf(high):
        return None
    return (None if math.isinf(low) else low, None if math.isinf(high) else high)
