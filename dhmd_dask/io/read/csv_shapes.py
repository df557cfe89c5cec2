"""The shapes of cells: their text with 1 for every digit but a 0 that begins a run of digits.

Millions of numbers have a few hundred shapes, so a pattern is tried on those and not on the cells.
"""

import numpy as np
import pandas as pd

from dhmd_dask.arrays import Array

_WORD, _LONGEST_COMPARED = 8, 32
_FIRST_BYTES = np.array([256**count - 1 for count in range(_WORD + 1)], np.uint64)


def shape_codes(text: bytes, starts: Array, lengths: Array, known: dict[bytes, int]) -> Array:
    """The code of each cell's shape in `known`, which gains the new ones."""
    shapes = _shapes(text + bytes(_WORD))
    groups = _equal_cells(shapes, starts, lengths)
    example = np.full(groups.max() + 1, -1)
    example[groups] = np.arange(len(groups))
    cells = example[example >= 0]
    spans = zip(starts[cells].tolist(), (starts[cells] + lengths[cells]).tolist(), strict=True)
    found = [known.setdefault(shapes[start:end], len(known)) for start, end in spans]
    codes = np.zeros(len(example), np.min_scalar_type(len(known)))
    codes[example >= 0] = found
    return codes.take(groups)


def _shapes(text: bytes) -> bytes:
    letters = np.frombuffer(text, np.uint8)
    is_digit = letters - ord("0") < 10
    becomes_one = is_digit & (letters != ord("0"))
    becomes_one[1:] |= is_digit[1:] & is_digit[:-1]
    return bytes((letters - (letters - ord("1")) * becomes_one.view(np.uint8)).data)


def _equal_cells(text: bytes, starts: Array, lengths: Array) -> Array:
    """A number for each cell, shared only with equal cells. They are compared a word at a time."""
    words = np.ndarray(len(text) - _WORD + 1, "<u8", text, strides=(1,))

    def numbered(starts: Array, lengths: Array) -> Array:
        return np.asarray(pd.factorize(words[starts] & _FIRST_BYTES.take(lengths, mode="clip"))[0])

    groups = numbered(starts, lengths)
    for done in range(_WORD, min(lengths.max(), _LONGEST_COMPARED), _WORD):
        longer = np.flatnonzero(lengths > done)
        following = numbered(starts[longer] + done, lengths[longer] - done)
        pairs = groups[longer] * (following.max() + 1) + following
        groups[longer] = groups.max() + 1 + pd.factorize(pairs)[0]
    too_long = np.flatnonzero(lengths > _LONGEST_COMPARED)
    groups[too_long] = groups.max() + 1 + np.arange(len(too_long))
    return groups
