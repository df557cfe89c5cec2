"""A fit in a few figures and a table of its modes."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.report._html import render
from dhmd_dask.report._piece import plain
from dhmd_dask.report._style import percent
from dhmd_dask.report._view import View

_SHOWN, _LISTED = 6, 200
_LONGEST_NAMES = 120
_NOTABLE_ERROR_SCALE = 0.05
_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "explained_variance_ratio": ("variance", percent),
    "components_overlap": ("component overlap", "{:.3f}".format),
    "scores_overlap": ("scores overlap", "{:.3f}".format),
}


def summary_html(title: str, features: xr.Dataset, n_samples: int) -> str:
    """For a notebook."""
    view = View(features)
    shape = f"fitted to {n_samples:,} samples of {counted(view, view.feature_dims, 'features')}"
    return render("summary.html", title=title, shape=shape, **summary(features))


def counted(view: View, dims: tuple[Any, ...], noun: str) -> str:
    names = " × ".join(f"{view.result.sizes[dim]:,} {dim}" for dim in dims)
    if len(dims) == 1:
        names = "" if f"{dims[0]}s" == noun else str(dims[0])
    return f"{view.count(dims):,} {noun}" + (f" ({names})" if names else "")


def summary(result: xr.Dataset) -> dict[str, Any]:
    """What `summary.html` shows, as far as the result has it."""
    columns = {name: column for name, column in _COLUMNS.items() if name in result}
    modes = []
    if "strength" in result:
        table = result[["strength", *columns]].head(mode=_LISTED).compute()
        strengths = table["strength"].values
        longest = math.log(strengths.max(initial=2))
        modes = [
            {
                "number": table["mode"].values[index],
                "strength": f"{strength:,.0f}" if strength >= 99.9 else f"{strength:#.3g}",
                "bar": 100 * math.log(max(strength, 1)) / longest,
                "cells": [text(table[name].values[index]) for name, (_, text) in columns.items()],
            }
            for index, strength in enumerate(strengths)
        ]
    return {
        "figures": [*_figures(result.attrs), *_outcomes(result.attrs)],
        "unconverged": _converged(result.attrs) is False,
        "headings": [heading for heading, _ in columns.values()],
        "modes": modes[:_SHOWN],
        "later_modes": modes[_SHOWN:],
    }


def _converged(attrs: dict[Any, Any]) -> bool | None:
    """None for an output or a model of a release that did not record it."""
    value = attrs.get("converged")
    return bool(value) if isinstance(value, Real | np.bool_) else None


def _outcomes(attrs: dict[Any, Any]) -> list[tuple[str, str, str]]:
    """The figures that are words."""
    outcomes = []
    if isinstance(likelihood := attrs.get("likelihood"), str):
        meaning = "Poisson noise grows with the signal, and normal noise does not"
        outcomes.append((likelihood.capitalize(), "likelihood", meaning))
    if isinstance(dims := attrs.get("smooth_dims"), str):
        meaning = "The dimensions along which a component or the mean is like its neighbours"
        noun = "smooth dimension" if dims and "," not in dims else "smooth dimensions"
        outcomes.append((plain(dims, _LONGEST_NAMES) or "No", noun, meaning))
    if (converged := _converged(attrs)) is not None:
        meaning = "Whether the fit met its stop test"
        outcomes.append(("Yes" if converged else "No", "converged", meaning))
    return outcomes


def _figures(attrs: dict[Any, Any]) -> list[tuple[str, str, str]]:
    """The value, its name, and its meaning."""
    spread = "The 95th over the 5th percentile of the noise's standard deviation"
    known = {
        "n_components": ("{:,}", "modes", "The number of components"),
        "predicted_error": (
            "{:.1%}",
            "of the noise is left",
            "The predicted rms error of denoised",
        ),
        "row_noise_spread": ("{:.3g}×", "noise spread, samples", spread),
        "column_noise_spread": ("{:.3g}×", "noise spread, features", spread),
        "error_scale": ("{:.3g}×", "the stated errors", "The real noise over the stated errors"),
        "n_outliers": ("{:,}", "outliers", "Entries that the fit left out"),
        "n_passes": ("{:,}", "passes", "The most often that the fit read any chunk"),
    }
    numbers = {key: attrs[key] for key in known if isinstance(attrs.get(key), Real)}
    if abs(numbers.get("error_scale", 1) - 1) <= _NOTABLE_ERROR_SCALE:
        numbers.pop("error_scale", None)
    singular = {"modes": "mode", "outliers": "outlier", "passes": "pass"}
    return [
        (layout.format(numbers[key]), singular.get(name, name) if numbers[key] == 1 else name, hint)
        for key, (layout, name, hint) in known.items()
        if key in numbers
    ]
