"""All the plots on one page that needs no other file."""

import base64
import warnings
from collections.abc import Callable
from typing import Any

from dhmd_dask._version import package_version
from dhmd_dask.errors import InputError
from dhmd_dask.io import Location, Place, reaching, settings_of, shown
from dhmd_dask.report._components import components
from dhmd_dask.report._denoised import denoised
from dhmd_dask.report._html import render
from dhmd_dask.report._noise import noise
from dhmd_dask.report._residuals import residuals
from dhmd_dask.report._spectrum import spectrum
from dhmd_dask.report._style import Plot, sentence, styled
from dhmd_dask.report._summary import counted, summary
from dhmd_dask.report._view import UnavailableError, View

_DPI = 160
_MARK = b'<meta name="generator" content="dhmd-dask">'
_PLOTS: tuple[Callable[[View], Plot], ...] = (denoised, spectrum, components, noise, residuals)


def save_page(view: View, path: Location, title: Location, *, overwrite: bool) -> None:
    """An earlier report is replaced. Any other page is kept, unless `overwrite`."""
    place = Place.of(path)
    if place.suffixes[-1:] not in ([".html"], [".htm"]):
        raise InputError(f"a report is a web page, so {place.shown} should end in .html")
    with reaching(place):
        if place.fs.isdir(place.path):
            raise InputError(f"{place.shown} is a folder; name a file")
        earlier = place.read()
    if earlier and _MARK not in earlier and not overwrite:
        raise InputError(
            f"{place.shown} exists and is not a report of dhmd; choose another name, "
            "or pass --overwrite (overwrite=True)"
        )
    page = _html(view, shown(title)).encode(errors="replace")
    folder = place if place.local is None else Place.of(place.local.parent)
    with reaching(place):
        folder.make_folder()
        place.write(page, folder)


def _html(view: View, title: str) -> str:
    result = view.result
    sides = (view.sample_dims, "samples"), (view.feature_dims, "features")
    details = {"variables": ", ".join(sorted(map(str, result.data_vars)))}
    if view.survey is not None and view.survey.locations:
        details["raw data read from"] = ", ".join(map(shown, view.survey.locations))
    details |= {
        key: _text(value) for key, value in settings_of(result).items() if value not in (None, [])
    }
    if "dhmd_version" in result.attrs:
        details["written by"] = f"dhmd-dask {result.attrs['dhmd_version']}"
    return render(
        "report.html",
        title=title,
        shape=" of ".join(counted(view, dims, noun) for dims, noun in sides if dims),
        plots={draw.__name__: _section(draw, view) for draw in _PLOTS},
        details=details,
        version=package_version(),
        **summary(result),
    )


def _text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _section(draw: Callable[[View], Plot], view: View) -> dict[str, Any]:
    with styled(), warnings.catch_warnings():
        # The page's own text still shows a name that the plots' font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        try:
            plot = draw(view)
        except UnavailableError as reason:
            return {"image": None, "notes": [sentence(f"Not shown: {reason}")]}
        return {"image": base64.b64encode(plot.png(_DPI)).decode(), "notes": plot.notes}
