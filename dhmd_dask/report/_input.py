"""Finding the input that a result was made from."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

from dhmd_dask import io
from dhmd_dask.errors import InputError
from dhmd_dask.report._view import View

_FILE_OPTIONS = ("ivar", "sigma", "variance", "mask")
_REMEDY = "name the input with --input (data=)"


def with_input(
    view: View, data: Any, inputs: Mapping[str, Any], output: io.Location | None
) -> View:
    """With the data that are given, or else those that the output names, if they are at hand."""
    settings = io.settings_of(view.result)
    recorded = {k: v for k, v in settings.items() if k in signature(io.open_survey).parameters}
    recorded.pop("area", None)
    inputs = {k: v for k, v in inputs.items() if k not in ("row_cov", "column_cov")}
    if data is not None:
        return replace(view, survey=io.open_survey(data, **(inputs or recorded), min_samples=1))
    if inputs:
        raise InputError(f"{next(iter(inputs))} describes the data; give the data too")
    if not isinstance(name := settings.get("input"), str):
        return replace(view, no_survey=f"it does not record its input; {_REMEDY}")
    # A file from someone else must not make us contact a host of its choosing.
    if any(_is_remote(settings.get(key)) for key in ("input", *_FILE_OPTIONS)):
        return replace(view, no_survey=f"its input is at a URL, which is not followed; {_REMEDY}")
    written = None if output is None else io.local_path(output)
    reasons = []
    for path in [name] if written is None else [name, str(written.parent / name)]:
        try:
            _refuse_newer(Path(path), written)
            return replace(view, survey=io.open_survey(path, **recorded, min_samples=1))
        except InputError as error:
            reasons.append(str(error).partition(";")[0])
    reason = next((text for text in reasons if "does not exist" not in text), reasons[0])
    return replace(view, no_survey=f"its input could not be used ({reason}); {_REMEDY}")


def _is_remote(value: object) -> bool:
    return isinstance(value, str) and io.local_path(value) is None


def _refuse_newer(source: Path, output: Path | None) -> None:
    if output is not None and source.exists() and source.stat().st_mtime > output.stat().st_mtime:
        raise InputError(f"{source} was modified after the output was written")
