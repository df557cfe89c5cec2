"""Denoise low-rank matrices under noise that differs by row and by column."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dhmd_dask import noise, plot, published, theory
    from dhmd_dask.api.denoiser import Denoiser, denoise
    from dhmd_dask.api.svd import svd
    from dhmd_dask.errors import InputError
    from dhmd_dask.validation import validate

__all__ = [
    "Denoiser",
    "InputError",
    "denoise",
    "noise",
    "plot",
    "published",
    "svd",
    "theory",
    "validate",
]

_HOMES = {
    "Denoiser": "api.denoiser",
    "denoise": "api.denoiser",
    "InputError": "errors",
    "svd": "api.svd",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps `dhmd --help`, and the start of each worker, quick.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
