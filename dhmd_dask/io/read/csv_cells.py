"""The rectangle of cells in a CSV file, kept as bytes."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.csv_rows import BORDER, dialect, table_rows
from dhmd_dask.io.read.csv_shapes import shape_codes

MOST_BYTES = 2**30
_CELLS_IN_A_BATCH = 2**17


@dataclass(frozen=True)
class _Batch:
    """Some rows, so few that work on them stays in the processor's cache."""

    rows: slice
    text: bytes
    """Every cell, row by row, each followed by a border."""
    edges: Array
    """Where each cell starts in the text, and where the text ends."""
    shape_codes: Array

    def column(self, index: int, width: int) -> list[str]:
        starts, ends = self.edges[index:-1:width], self.edges[index + 1 :: width] - 1
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return [self.text[start:end].decode() for start, end in spans]

    def as_lines(self, chosen: Array) -> str:
        turns = np.flatnonzero(np.diff(chosen.ravel(), prepend=False, append=False))
        stretches = np.diff(self.edges[turns], prepend=0, append=len(self.text))
        kept = np.repeat(np.arange(len(stretches)) % 2 == 1, stretches)
        letters = np.frombuffer(self.text, np.uint8)[kept]
        # A border is zero. This is several times as fast as replacing it in the string.
        letters += (letters == ord(BORDER)) * np.uint8(ord("\n"))
        return str(letters.data, "utf-8")


@dataclass(frozen=True)
class Cells:
    batches: list[_Batch]
    shapes: list[str]
    lines: Array
    """The line of the file on which each row ends."""
    width: int
    delimiter: str
    where: str

    def matching(self, pattern: str) -> Array:
        """The pattern must treat all digits alike, but for a 0 that begins a run of them."""
        fits = re.compile(pattern, re.IGNORECASE).fullmatch
        matches = np.array([fits(shape) is not None for shape in self.shapes])
        grid = np.zeros((len(self.lines), self.width), bool)
        if matches.any():
            for batch in self.batches:
                matches.take(batch.shape_codes, out=grid[batch.rows].ravel(), mode="clip")
        return grid

    def row(self, index: int) -> list[str]:
        batch = next(batch for batch in self.batches if index < batch.rows.stop)
        first = (index - batch.rows.start) * self.width
        start, end = batch.edges[[first, first + self.width]]
        return batch.text[start : end - 1].decode().split(BORDER)

    def column(self, index: int) -> Any:
        cells = [cell for batch in self.batches for cell in batch.column(index, self.width)]
        return pd.Series(cells, dtype="string")

    def as_lines(self, chosen: Array) -> Iterator[tuple[slice, str]]:
        """Some rows at a time, with a line for each chosen cell in them."""
        for batch in self.batches:
            if chosen[batch.rows].any():
                yield batch.rows, batch.as_lines(chosen[batch.rows])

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
    batches, lines, shapes = [], list[int](), dict[bytes, int]()
    try:
        delimiter, width = dialect(place)
        rows = table_rows(place, delimiter, width)
        while some := dict(itertools.islice(rows, 1 + _CELLS_IN_A_BATCH // width)):
            batches.append(_batch(len(lines), list(some.values()), shapes))
            lines += some
    except (UnicodeError, csv.Error) as error:
        raise InputError(
            f"cannot read {place.shown} as CSV in UTF-8 ({error}); save it as 'CSV UTF-8'"
        ) from None
    if len(lines) < 2:
        raise InputError(f"{place.shown} has fewer than two rows; give one for each sample")
    distinct = [shape.decode() for shape in shapes]
    return Cells(batches, distinct, np.array(lines), width, delimiter, place.shown)


def _batch(first: int, rows: list[str], shapes: dict[bytes, int]) -> _Batch:
    text = BORDER.join([*rows, ""]).encode()
    edges = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord(BORDER)) + 1)
    codes = shape_codes(text, edges[:-1], np.diff(edges) - 1, shapes)
    return _Batch(slice(first, first + len(rows)), text, edges.astype(np.int32), codes)
