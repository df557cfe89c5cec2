"""What ends a run: lines for people, and JSON for programs."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from dhmd_dask.errors import InputError

STANDARD_OUTPUT = "-"

_NOTABLE_ERROR_SCALE = 0.05
_NOT_CONVERGED = "no; the results are those of the fit's best step"


def print_summary(summary: Mapping[str, Any], *, passes: str) -> None:
    lines = {
        "rank": summary["n_components"],
        "noise spread": (
            f"{summary['row_noise_spread']:.3g}x over rows, "
            f"{summary['column_noise_spread']:.3g}x over columns (95th over 5th percentile)"
        ),
        "predicted error": f"{summary['predicted_error']:.3g} of the noise (rms)",
    }
    if abs(summary["error_scale"] - 1) > _NOTABLE_ERROR_SCALE:
        lines["real noise"] = f"{summary['error_scale']:.3g} times the stated errors"
    lines["smooth along"] = _printable(summary["smooth_dims"]) or "no dimension"
    lines["likelihood"] = summary["likelihood"]
    if "converged" in summary:
        lines["converged"] = "yes" if summary["converged"] else _NOT_CONVERGED
    lines |= {"passes": passes, "time": f"{summary['seconds']:.1f} s", "wrote": summary["output"]}
    print_lines(lines)


def print_lines(lines: Mapping[str, object]) -> None:
    for name, value in lines.items():
        print(f"{name:<17}{value}")


def check_json_path(path: str, protected: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse now what would fail, or do harm, after hours of work."""
    from dhmd_dask.io import Place, matches, reaching

    if path == STANDARD_OUTPUT:
        return
    place = Place.of(path)
    for other in (match for location in protected for match in matches(location)):
        if f"{place.address}/".startswith(f"{other.address}/"):
            raise InputError(f"--summary-json would write over {other.shown}; name another file")
    with reaching(place):
        is_folder = place.fs.isdir(place.path)
    if is_folder or (place.local and not place.local.parent.is_dir()):
        raise InputError(f"--summary-json is {place.shown}; name a file in a folder that exists")


def write_json(summary: Mapping[str, Any], path: str) -> None:
    from dhmd_dask.io import Place

    line = json.dumps({name: _plain(value) for name, value in summary.items()})
    if path == STANDARD_OUTPUT:
        print(line)
        return
    # In place, as the file may be a mount of its own, like a Pod's termination message.
    place = Place.of(path)
    place.fs.pipe_file(place.path, f"{line}\n".encode())


def _printable(text: str) -> str:
    """A name in a file may hold a line break, or a code that a terminal obeys."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _plain(value: Any) -> Any:
    """JSON has no NaN, and NetCDF gives its attributes back as NumPy scalars."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
