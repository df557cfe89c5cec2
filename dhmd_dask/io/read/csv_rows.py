"""Finding the rectangle of cells in a CSV file, with the line number of each row."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator

from dhmd_dask.errors import InputError

BORDER, ROW_END = "\x1f", "\x1e"
"""ASCII's separators, which stand between cells and between rows once quotes are resolved."""
ROWS_TO_JUDGE = 200
# A comma comes last, since it also splits the decimals of a table that another mark delimits.
_DELIMITERS = "\t;|,"


def table_rows(content: bytes, where: str) -> tuple[dict[int, str], str]:
    """The rows by the line on which each ends, without titles and blank lines; the delimiter."""
    if any(code.encode() in content for code in ("\0", BORDER, ROW_END)):
        raise UnicodeError("it holds control characters")
    for delimiter in _DELIMITERS:
        first = itertools.islice(_rows(content, delimiter), ROWS_TO_JUDGE)
        counts = Counter(row.count(BORDER) + 1 for _, row in first)
        if (width := max(counts, key=lambda n: (counts[n], n), default=0)) > 1:
            break
    else:
        raise InputError(
            f"{where} has no columns split by commas, semicolons, tabs or bars; save it as CSV"
        )

    def is_title(numbered: tuple[int, str]) -> bool:
        cells = split(numbered[1])
        filled = sum(map(bool, cells))
        has_words = any(letter.isalpha() for letter in cells[0])
        return has_words and (filled == 1 or filled <= len(cells) < width / 2)

    rows = {}
    for line, row in itertools.dropwhile(is_title, _rows(content, delimiter)):
        count = row.count(BORDER) + 1
        if count < width or (count > width and any(split(row)[width:])):
            raise InputError(
                f"line {line} of {where} has {count} cells, and most have {width}; remove it if "
                f"it is no part of the table, and quote any cell that holds {delimiter!r}"
            )
        rows[line] = row.rsplit(BORDER, count - width)[0]
    return rows, delimiter


def split(row: str) -> list[str]:
    return [cell.strip() for cell in row.split(BORDER)]


def _rows(content: bytes, delimiter: str) -> Iterator[tuple[int, str]]:
    lines, number = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), 0
    for line in lines:
        if '"' in line:  # The reader takes further lines while a quote is open.
            following = itertools.chain([line], lines)
            reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True)
            row, number = BORDER.join(next(reader)), number + reader.line_num
        else:
            row, number = line.rstrip("\r\n").replace(delimiter, BORDER), number + 1
        if row.strip():  # To Python, a border is white space.
            yield number, row
