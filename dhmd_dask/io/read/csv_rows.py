"""The rows of the table in a CSV file, without the titles and blank lines around it.

A row is one string, since a string for each cell would cost more than all the rest of reading.
"""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Place

BORDER = "\0"
"""It stands between the cells of a row, and no cell may hold it."""
# A comma comes last, since it also splits the decimals of a table that another mark delimits.
_DELIMITERS = "\t;|,"
_ROWS_TO_JUDGE = 200


def dialect(place: Place) -> tuple[str, int]:
    """The first delimiter that splits most rows, and the usual number of cells."""
    for delimiter in _DELIMITERS:
        rows = itertools.islice(_rows(place, delimiter), _ROWS_TO_JUDGE)
        counts = Counter(row.count(BORDER) + 1 for _, row in rows)
        if (width := max(counts, key=lambda n: (counts[n], n), default=0)) > 1:
            return delimiter, width
    raise InputError(
        f"{place.shown} has no columns split by commas, semicolons, tabs or bars; save it as CSV"
    )


def table_rows(place: Place, delimiter: str, width: int) -> Iterator[tuple[int, str]]:
    """Rows of `width` cells, each with the line on which it ends."""

    def is_title(numbered: tuple[int, str]) -> bool:
        cells = numbered[1].split(BORDER)
        filled = sum(map(bool, cells))
        has_words = any(letter.isalpha() for letter in cells[0])
        return has_words and (filled == 1 or filled <= len(cells) < width / 2)

    for line, row in itertools.dropwhile(is_title, _rows(place, delimiter)):
        count = row.count(BORDER) + 1
        spare = BORDER * (count - width)
        if count < width or not row.endswith(spare):
            raise InputError(
                f"line {line} of {place.shown} has {count} cells, and most have {width}; remove "
                f"it if it is no part of the table, and quote any cell that holds {delimiter!r}"
            )
        yield line, row.removesuffix(spare)


def _rows(place: Place, delimiter: str) -> Iterator[tuple[int, str]]:
    with place.open() as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
        lines, number = _without_nulls(text), 0
        for line in lines:
            row, extra_lines = _split(line, lines, delimiter)
            number += 1 + extra_lines
            if (row := _stripped(row)).lstrip(BORDER):
                yield number, row


def _without_nulls(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if BORDER in line:
            raise UnicodeError("it holds null characters")
        yield line


def _split(line: str, following: Iterator[str], delimiter: str) -> tuple[str, int]:
    """The row that begins with this line, and how many following lines its quotes took in."""
    if (last_quote := line.rfind('"')) < 0:
        return line.replace(delimiter, BORDER), 0
    end = line.find(delimiter, last_quote)
    quoted, rest = (line, "") if end < 0 else (line[:end], line[end:])
    # The reader goes on to the rest only if a quote is still open.
    pieces = itertools.chain([quoted, rest], following)
    reader = csv.reader(pieces, delimiter=delimiter, skipinitialspace=True)
    row = BORDER.join(next(reader))
    if reader.line_num == 1:
        return row + rest.replace(delimiter, BORDER), 0
    return row, reader.line_num - 2


def _stripped(row: str) -> str:
    """With no white space around any cell."""
    row = row.strip()
    for before, after in itertools.pairwise(row.split()):
        if before.endswith(BORDER) or after.startswith(BORDER):
            return BORDER.join(map(str.strip, row.split(BORDER)))
    return row
