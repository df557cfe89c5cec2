"""Plots of a result. Each reads a bounded part of the data, and returns a matplotlib figure.

`result` is what `denoise` returned, a selection from it, the path of an output, or a fitted
`Denoiser`. Where it holds no `residual`, `data` gives the input, with `var`, `ivar` and the other
inputs of `Denoiser.fit`. An output of `dhmd denoise` finds its input by itself.
"""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Unpack

import xarray as xr
from matplotlib.figure import Figure

from dhmd_dask import io
from dhmd_dask import report as _report
from dhmd_dask.api.denoiser import Denoiser
from dhmd_dask.api.problem import Inputs
from dhmd_dask.errors import InputError

__all__ = ["components", "denoised", "noise", "report", "residuals", "spectrum"]

type Result = xr.Dataset | Denoiser | str | os.PathLike[str]


def spectrum(result: Result, data: Any = None, **inputs: Unpack[Inputs]) -> Figure:
    """Each mode's strength, and the singular values of data and residual, over the noise edge."""
    return _drawn(_report.spectrum, result, data, inputs)


def noise(result: Result) -> Figure:
    """The noise's standard deviation in each sample and in each feature."""
    return _drawn(_report.noise, result)


def components(result: Result, modes: Sequence[int] | None = None) -> Figure:
    """Modes and their scores, as lines or maps. By default, the mean and the first six."""
    return _drawn(partial(_report.components, modes=modes), result)


def denoised(
    result: Result, data: Any = None, *, along: Hashable | None = None, **inputs: Unpack[Inputs]
) -> Figure:
    """Raw and denoised lines with a 95% band, and maps where two other dimensions remain.

    Lines run `along` time if there is one, and otherwise along the features. Three are drawn, of
    high, median and low signal to noise. To choose, select up to eight from the result.
    """
    return _drawn(partial(_report.denoised, along=along), result, data, inputs)


def residuals(result: Result, data: Any = None, **inputs: Unpack[Inputs]) -> Figure:
    """The residual over the noise: its pattern, distribution, correlation and size.

    The noise is the fitted product of row and column, unless `data` come with stated errors.
    """
    return _drawn(_report.residuals, result, data, inputs)


def report(
    result: Result,
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    title: str | None = None,
    overwrite: bool = False,
    **inputs: Unpack[Inputs],
) -> None:
    """Write the summary and all five plots as one HTML page, which says what it cannot show.

    An earlier report is replaced. Any other file at `path` needs `overwrite`.
    """
    name = result if isinstance(result, str | os.PathLike) else "Denoised data"
    with _opened(result, data, inputs) as view:
        _report.save_page(view, path, title or name, overwrite=overwrite)


def _drawn(
    draw: Callable[[_report.View], _report.Plot],
    result: Result,
    data: Any = None,
    inputs: Inputs | None = None,
) -> Figure:
    with _opened(result, data, inputs) as view, _report.styled():
        plot = draw(view)
        plot.add_footnote()
    return plot


@contextmanager
def _opened(result: Result, data: Any, inputs: Inputs | None) -> Iterator[_report.View]:
    """Without `inputs`, the plot has no use for the data."""
    with ExitStack() as stack:
        path = None
        if isinstance(result, str | os.PathLike):
            path, result = result, stack.enter_context(io.open_output(result))
            if io.is_model(result):
                result = Denoiser.load(path)
        if isinstance(result, Denoiser):
            result = result.features_
        if not isinstance(result, xr.Dataset):
            raise InputError(
                f"cannot plot a {type(result).__name__}; "
                "give the whole result of denoise, its path, or a fitted Denoiser"
            )
        view = _report.View(result)
        yield view if inputs is None else _report.with_input(view, data, inputs, path)
