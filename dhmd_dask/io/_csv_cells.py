"""The rectangle of cells in a CSV file, without the titles and blank lines around it."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Place

MOST_BYTES = 2**30
# A comma comes last, since it also splits the decimals of a table that another mark delimits.
_DELIMITERS = "\t;|,"
_ROWS_TO_JUDGE, _CELLS_IN_A_BATCH = 200, 2**18
_SHAPE = str.maketrans("23456789", "1" * 8)


@dataclass(frozen=True)
class Cells:
    text: Any
    """A pandas Series of every cell, row by row."""
    shapes: Any
    """A pandas Categorical of the same, with 1 for every digit but 0. It has few categories."""
    lines: Array
    """The line of the file on which each row ends."""
    delimiter: str
    where: str

    def grid(self, per_cell: Any, dtype: Any = bool) -> Array:
        return np.asarray(per_cell, dtype).reshape(len(self.lines), -1)

    def matching(self, pattern: str) -> Array:
        """The pattern must treat the digits 1 to 9 alike."""
        matches = self.shapes.categories.str.fullmatch(pattern, case=False)
        return self.grid(np.asarray(matches, bool)[self.shapes.codes])

    def row(self, index: int) -> list[str]:
        width = len(self.text) // len(self.lines)
        return list(self.text.iloc[index * width : (index + 1) * width])

    def column(self, index: int) -> Any:
        return self.text.iloc[index :: len(self.text) // len(self.lines)]

    def refuse(self, bad: Array, problem: str) -> None:
        if bad.any():
            row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
            raise InputError(
                f"{self.row(row)[column][:40]!r} in line {self.lines[row]}, column {column + 1} "
                f"of {self.where} {problem}"
            )


def read_cells(place: Place) -> Cells:
    if (size := place.fs.size(place.path) or 0) > MOST_BYTES:
        raise InputError(
            f"{place.shown} has {size:,} bytes, and a CSV table may have {MOST_BYTES:,}; "
            "convert it to Parquet, which is read a piece at a time"
        )
    try:
        delimiter, width = _dialect(place)
        rows = _table_rows(place, delimiter, width)
        batches, shapes, lines = [], [], list[int]()
        while batch := list(itertools.islice(rows, 1 + _CELLS_IN_A_BATCH // width)):
            lines += [line for line, _ in batch]
            cells = list(itertools.chain.from_iterable(row for _, row in batch))
            batches.append(pd.Series(cells, dtype="string"))
            shapes.append(_shapes(cells))
    except (UnicodeError, csv.Error) as error:
        raise InputError(
            f"cannot read {place.shown} as CSV in UTF-8 ({error}); save it as 'CSV UTF-8'"
        ) from None
    if len(lines) < 2:
        raise InputError(f"{place.shown} has fewer than two rows; give one for each sample")
    text = pd.concat(batches, ignore_index=True)
    return Cells(text, union_categoricals(shapes), np.array(lines), delimiter, place.shown)


def _shapes(cells: list[str]) -> Any:
    shapes = "\0".join(cells).translate(_SHAPE).split("\0")
    if len(shapes) > len(cells):
        raise UnicodeError("it holds null characters")
    codes, distinct = pd.factorize(np.array(shapes, object))
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype="string"))


def _rows(place: Place, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    with place.open() as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        for raw in reader:
            if any(row := list(map(str.strip, raw))):
                yield reader.line_num, row


def _dialect(place: Place) -> tuple[str, int]:
    """The first delimiter that splits most rows, and the usual number of cells."""
    for delimiter in _DELIMITERS:
        rows = itertools.islice(_rows(place, delimiter), _ROWS_TO_JUDGE)
        counts = Counter(len(row) for _, row in rows)
        if (width := max(counts, key=lambda n: (counts[n], n), default=0)) > 1:
            return delimiter, width
    raise InputError(
        f"{place.shown} has no columns split by commas, semicolons, tabs or bars; save it as CSV"
    )


def _table_rows(place: Place, delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    def is_title(numbered: tuple[int, list[str]]) -> bool:
        row = numbered[1]
        filled = sum(map(bool, row))
        has_words = any(letter.isalpha() for letter in row[0])
        return has_words and (filled == 1 or filled <= len(row) < width / 2)

    for line, row in itertools.dropwhile(is_title, _rows(place, delimiter)):
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"line {line} of {place.shown} has {len(row)} cells, and most have {width}; remove "
                f"it if it is no part of the table, and quote any cell that holds {delimiter!r}"
            )
        yield line, row[:width]
