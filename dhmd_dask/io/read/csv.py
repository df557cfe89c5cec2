"""CSV tables. Whatever could be read in two ways is refused, with the option that settles it."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, parsing
from dhmd_dask.io.read.csv_rows import BORDER, ROW_END, ROWS_TO_JUDGE, split, table_rows
from dhmd_dask.io.read.table import (
    GAPS,
    NUMBER,
    TableOptions,
    is_number,
    table_catalogue,
    text_as_numbers,
)

MOST_BYTES = 2**30
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|median|min|max|std|count):?", re.I
)
_USUAL_GAPS = {"NaN", *(spell(gap) for gap in GAPS for spell in (str, str.upper, str.title))}
_IDENTIFIER = re.compile("0[0-9]{2,}|[0-9]{19,}")
"""As numbers, these would lose their zeros or be rounded."""
_VOTES_NEEDED = 1000


@dataclass(frozen=True)
class _Rows:
    lines: list[int]
    rows: list[str]
    where: str

    @cached_property
    def _content(self) -> bytes:
        return ROW_END.join(self.rows).encode()

    def parse(self, **options: Any) -> pd.DataFrame:
        options |= {"sep": BORDER, "lineterminator": ROW_END, "quoting": csv.QUOTE_NONE}
        stream = io.BytesIO(self._content)
        return pd.read_csv(stream, header=None, keep_default_na=False, low_memory=False, **options)

    def place(self, row: int, column: int) -> str:
        return f"line {self.lines[row]}, column {column + 1} of {self.where}"

    def refusal(self, row: int, column: int, problem: str) -> InputError:
        cell = split(self.rows[row])[column]
        return InputError(f"{cell[:40]!r} in {self.place(row, column)} {problem}")


def csv_catalogue(place: Place, options: TableOptions) -> Catalogue:
    table, delimiter = _read(place)
    header = int(_has_header(table) if options.header is None else options.header)
    body = _Rows(table.lines[header:], table.rows[header:], table.where)
    names = split(table.rows[0])
    names = names if header else [str(column + 1) for column in range(len(names))]
    named = [column for column, name in enumerate(names) if options.is_label(name)]
    mark = options.decimal or _decimal_mark(body, delimiter, set(named))

    # pandas converts the columns of plain numbers. Only the others are looked at cell by cell.
    frame = body.parse(decimal=mark, na_values=_USUAL_GAPS)
    others = {*named, *(c for c, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf")}
    others |= set(frame.columns[frame.count() == 0])
    parsed = body.parse(usecols=sorted(others), dtype=object, na_filter=False) if others else {}
    text = {column: list(map(str.strip, cells.tolist())) for column, cells in parsed.items()}
    # Spreadsheets save empty columns beside a table.
    used = [c for c, name in enumerate(names) if c not in text or any(text[c]) or (header and name)]
    if unnamed := [column for column in used[1:] if not names[column]]:
        raise table.refusal(0, unnamed[0], "names no column; name it, or remove the lines above")
    options.check_names([names[column] for column in used], place.shown)

    labels = {}
    for column in sorted(text.keys() & set(used)):
        cells, where = text[column], partial(body.place, column=column)
        if total := next(filter(_SUMMARY.fullmatch, dict.fromkeys(cells)), None):
            raise body.refusal(cells.index(total), column, "begins a row of totals; remove it")
        if column in named or (numbers := text_as_numbers(cells, mark, where)) is None:
            labels[column] = _label(cells, mark)
        else:
            frame[column] = numbers
    for row in (0, -1):  # Units and footnotes may hold nothing that a sensor's column rejects.
        if not re.search("[0-9]|nan", body.rows[row], re.IGNORECASE):
            raise body.refusal(row, 0, "begins a row of no numbers, like units or a note; drop it")

    sensors = [column for column in used if column not in labels]
    values, features = np.ascontiguousarray(frame[sensors], float), [names[c] for c in sensors]
    options.refuse_counters(values, features, place.shown)
    return table_catalogue(values, features, ((names[c], v) for c, v in labels.items()))


def _read(place: Place) -> tuple[_Rows, str]:
    size = (place.version and place.version[0]) or 0
    with parsing(place.shown, "CSV"), place.open() as stream:
        pieces = iter(partial(stream.read, MOST_BYTES // 16), b"")  # It may be compressed.
        content = b"".join(islice(pieces, 17)) if size <= MOST_BYTES else b""
    if max(size, len(content)) > MOST_BYTES:
        raise InputError(
            f"{place.shown} has more than the {MOST_BYTES:,} bytes that a CSV table may have; "
            "convert it to Parquet, which is read a piece at a time"
        )
    try:
        rows, delimiter = table_rows(content, place.shown)
    except (UnicodeError, csv.Error) as error:
        raise InputError(
            f"cannot read {place.shown} as CSV in UTF-8 ({error}); save it as 'CSV UTF-8'"
        ) from None
    if len(rows) < 2:
        raise InputError(f"{place.shown} has fewer than two rows; give one for each sample")
    return _Rows(list(rows), list(rows.values()), place.shown), delimiter


def _has_header(table: _Rows) -> bool:
    """Words above numbers are names. Numbers above numbers may be wavelengths, or data."""

    def is_word(cell: str) -> bool:
        return not is_number(cell) and cell.lower() not in GAPS

    first, below = split(table.rows[0]), table.rows[1:ROWS_TO_JUDGE]
    words = [column for column, cell in enumerate(first) if is_word(cell)]
    if words and any(not is_word(cells[c]) for cells in map(split, below) for c in words):
        return True
    corner, *labels = (row.partition(BORDER)[0].strip() for row in table.rows[:ROWS_TO_JUDGE])
    is_gap_in_data = corner.lower() in GAPS and all(map(is_number, labels))
    has_digit = re.compile("[0-9]").search
    if not has_digit(corner) and all(map(has_digit, labels)) and not is_gap_in_data:
        return True
    raise InputError(
        f"line {table.lines[0]} of {table.where} could be names or data; "
        "pass --header or --no-header (header=)"
    )


def _decimal_mark(body: _Rows, delimiter: str, labels: set[int]) -> str:
    """The one under which more cells are numbers."""
    # Between commas, a point is a decimal point. Elsewhere 1.234 may be over a thousand.
    if delimiter == "," and not any("," in row for row in body.rows):
        return "."
    votes, doubtful = Counter[str](), None
    for row, text in enumerate(body.rows):
        for column, cell in enumerate(split(text) if "." in text or "," in text else ()):
            marks = [m for m in NUMBER if column not in labels and NUMBER[m].fullmatch(cell)]
            votes.update(marks if len(marks) == 1 else ())
            if len(marks) == 2 and ("," in cell or ("." in cell and delimiter != ",")):
                doubtful = doubtful or (row, column)
        if votes.total() > _VOTES_NEEDED:
            break
    if doubtful and votes["."] == votes[","]:
        problem = "could have a decimal mark or a thousands mark; pass --decimal . or --decimal ,"
        raise body.refusal(*doubtful, f"{problem} (decimal=)")
    return max(NUMBER, key=votes.__getitem__)


def _label(cells: list[str], mark: str) -> Any:
    """Only ISO 8601 dates are parsed, in UTC: 01/02/2024 has two readings."""
    if not any(map(_IDENTIFIER.fullmatch, cells)):
        if all(cell.isascii() and cell.isdecimal() for cell in cells):
            return np.array(cells, np.int64)
        if all(map(NUMBER[mark].fullmatch, cells)):
            return text_as_numbers(cells, mark, str)
    if any(cells) and all(map(re.compile("[0-9]{4}-[0-9]{2}|$").match, cells)):
        with suppress(ValueError):
            return pd.to_datetime(cells, format="ISO8601", utc=True).tz_localize(None)
    return np.array(cells, object)
