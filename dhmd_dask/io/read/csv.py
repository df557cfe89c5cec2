"""CSV tables. Whatever could be read in two ways is refused, with the option that settles it."""

import io
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue
from dhmd_dask.io.read.csv_cells import Cells, read_cells
from dhmd_dask.io.read.table import TableOptions, table_catalogue

_GAP = r"(|-?nan|na|n/a|#n/a|null|none|-|–|—)"
_GROUPING = {".": ",'’ \u00a0\u202f", ",": ".'’ \u00a0\u202f"}
_NUMBER = {
    mark: rf"[-+−]?((([0-9]+|[1-9][0-9]{{0,2}}([{grouping}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(e[-+−]?[0-9]+)?|inf|infinity)"
    for mark, grouping in _GROUPING.items()
}
_NUMBER_WITH_UNIT = r"[-+(<>']?[$€£¥]?\s?[-+]?[0-9][0-9.,]*(-|\)|\s?[%$€£¥°].*|\s[^0-9]+)?"
_SUMMARY = r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|median|min|max|std|count):?"
# Older versions are as exact only with an option that is slow and fails on 1e999.
_PANDAS_FINDS_NEAREST_FLOAT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)


def csv_catalogue(place: Place, options: TableOptions) -> Catalogue:
    if options.decimal not in (None, *_NUMBER):
        raise InputError(f"decimal is {options.decimal!r}; give '.' or ','")
    cells = read_cells(place)
    valid = {mark: cells.matching(pattern) for mark, pattern in _NUMBER.items()}
    number, gap = valid["."] | valid[","], cells.matching(_GAP)
    header = int(_has_header(cells, number, gap) if options.header is None else options.header)
    body = (np.arange(len(gap)) >= header)[:, None]

    names = cells.row(0) if header else [str(column + 1) for column in range(gap.shape[1])]
    # Spreadsheets save empty columns beside a table.
    used = np.flatnonzero(~cells.matching("").all(0)).tolist()
    unnamed = np.zeros_like(gap)
    unnamed[0, used[1:]] = [not names[column] for column in used[1:]]
    cells.refuse(unnamed, "names no column; name it, or remove the lines above the header")
    options.check_names([names[column] for column in used], place.shown)

    is_text: Any = ~(number & body).any(0) & (~gap & body).any(0)
    is_text &= ~(cells.matching(_NUMBER_WITH_UNIT) | gap | ~body).all(0)
    labels = [column for column in used if is_text[column] or options.is_label(names[column])]
    sensors = np.setdiff1d(used, labels)
    is_sensor = np.isin(np.arange(len(names)), sensors)
    cells.refuse(
        cells.matching(_SUMMARY) & body, "begins a row of totals, which is no sample; remove it"
    )
    wanted = body & is_sensor & ~gap
    cells.refuse(
        wanted & ~number,
        "is not a number; leave a gap empty, or name the column with --labels (labels=)",
    )
    # Units and footnotes may hold nothing that a sensor's column would reject.
    stray = np.zeros_like(gap)
    for row in (header, -1):
        stray[row, 0] = not re.search("[0-9]|nan", " ".join(cells.row(row % len(gap))), re.I)
    cells.refuse(stray, "begins a row with no numbers, like units or a note; remove it")
    mark = options.decimal or _decimal_mark(cells, valid, wanted)
    cells.refuse(wanted & ~valid[mark], f"is not a number with the decimal mark {mark!r}; mend it")

    values = _numbers(cells, wanted, sensors, mark)[header:]
    sensor_names = [names[column] for column in sensors]
    options.refuse_counters(values, sensor_names, place.shown)
    coords = {}
    for column in labels:
        text = cells.column(column).iloc[header:]
        is_numeric = valid[mark][header:, column].all()
        coords[names[column]] = _numeric_label(text, mark) if is_numeric else _text_label(text)
    return table_catalogue(values, sensor_names, coords)


def _has_header(cells: Cells, number: Array, gap: Array) -> bool:
    """Words above numbers are names. Numbers above numbers may be wavelengths, or data."""
    if (~number[0] & ~gap[0] & (number | gap)[1:].any(0)).any():
        return True
    has_digit = cells.column(0).str.contains("[0-9]").to_numpy(bool)
    if not has_digit[0] and has_digit[1:].all() and not (gap[0, 0] and number[1:, 0].all()):
        return True
    raise InputError(
        f"line {cells.lines[0]} of {cells.where} could be names or data; "
        "pass --header or --no-header (header=)"
    )


def _decimal_mark(cells: Cells, valid: dict[str, Array], wanted: Array) -> str:
    votes = {mark: np.count_nonzero(wanted & fits) for mark, fits in valid.items()}
    if votes["."] != votes[","]:
        return max(votes, key=votes.__getitem__)
    # Between commas, a point is a decimal point. Elsewhere 1.234 may be over a thousand.
    doubtful = cells.matching(".*,.*" if cells.delimiter == "," else ".*[.,].*")
    cells.refuse(
        wanted & doubtful,
        "could have a decimal mark or a thousands mark; pass --decimal . or --decimal , (decimal=)",
    )
    return "."


def _numbers(cells: Cells, wanted: Array, columns: Array, mark: str) -> Array:
    """NaN where not wanted."""
    values = np.full((len(wanted), len(columns)), np.nan)
    for rows, lines in cells.as_lines(wanted):
        values[rows][wanted[rows].take(columns, axis=1)] = _parsed(lines, mark)
    return values


def _parsed(lines: str, mark: str) -> Array:
    """Each line must hold a valid number."""
    for grouping in _GROUPING[mark]:
        lines = lines.replace(grouping, "")
    plain = lines.replace(mark, ".").replace("−", "-").encode()
    if not _PANDAS_FINDS_NEAREST_FLOAT:
        return np.array(plain.split(), float)
    return np.asarray(pd.read_csv(io.BytesIO(plain), header=None, dtype=float, na_filter=False)[0])


def _numeric_label(text: Any, mark: str) -> Any:
    if text.str.fullmatch("[0-9]{1,18}").all():
        return text.to_numpy(np.int64)
    return _parsed("\n".join(text), mark)


def _text_label(text: Any) -> Any:
    """Only ISO 8601 dates are parsed, in UTC: 01/02/2024 has two readings."""
    if text.str.match("[0-9]{4}-[0-9]{2}").all():
        with suppress(ValueError):
            return pd.to_datetime(text, format="ISO8601", utc=True).dt.tz_localize(None).to_numpy()
    return text.to_numpy(object)
