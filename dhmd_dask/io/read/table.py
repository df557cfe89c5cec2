"""Tables: a row for each sample, numeric columns as features, and columns that only label rows."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._labels import storable
from dhmd_dask.io.read.catalogue import Catalogue, listed
from dhmd_dask.io.read.source import Source, Values

GAPS = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "–", "—")
_GROUPING = {".": ",'’ \u00a0\u202f", ",": ".'’ \u00a0\u202f"}
NUMBER = {
    mark: re.compile(
        rf"[-+−]?((([0-9]+|[1-9][0-9]{{0,2}}([{grouping}][0-9]{{3}})+)([{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(e[-+−]?[0-9]+)?|inf|infinity)",
        re.IGNORECASE,
    )
    for mark, grouping in _GROUPING.items()
}
"""By the decimal mark."""
_NUMBER_WITH_UNIT = re.compile(
    r"[-+(<>']?[$€£¥]?\s?[-+]?[0-9][0-9.,]*(-|\)|\s?[%$€£¥°].*|\s[^0-9]+)?"
)
_LABEL_NAME = re.compile(
    r"|(time|timestamp|date|datetime|year|month|day|hour|minute|second|id|index|name|sample"
    r"|unnamed: 0)\s*([(\[].*)?",
    re.IGNORECASE,
)
_TOO_LONG_FOR_CHANCE = 10


@dataclass(frozen=True)
class TableOptions:
    """What a table may leave in doubt."""

    labels: Sequence[str] | None = None
    header: bool | None = None
    decimal: str | None = None
    is_data: bool = True
    """A table of errors may lack the label columns, and its own may rise from row to row."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, *NUMBER):
            raise InputError(f"decimal is {self.decimal!r}; give '.' or ','")

    def check_names(self, names: Sequence[Hashable], where: str) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{where} has two columns named {repeated[0]!r}; rename one")
        unknown = [name for name in self.labels or () if name not in names]
        if unknown and self.is_data:
            raise InputError(f"{where} has no column {listed(unknown)}; it has {listed(names[:9])}")

    def is_label(self, name: Hashable) -> bool:
        if self.labels is None:
            return _LABEL_NAME.fullmatch(str(name)) is not None
        return name in self.labels

    def refuse_counters(self, values: Array, names: Sequence[Hashable], where: str) -> None:
        """Numbers that only rise or only fall are more likely a time or an index than a sensor."""
        if self.labels is not None or not self.is_data or len(values) < 3:
            return
        steady = (values[1:] > values[:-1]).all(0) | (values[1:] < values[:-1]).all(0)
        if len(values) < _TOO_LONG_FOR_CHANCE:
            steady &= np.isclose(steps := np.diff(values, axis=0), steps[0]).all(0)
        if steady.any():
            raise InputError(
                f"column {names[int(steady.argmax())]!r} of {where} only rises or only falls, "
                "like a time or an index; name the columns that are not data with --labels "
                "(labels=), or pass --labels '' if all numbers are data"
            )


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBER.values())


def text_as_numbers(cells: Sequence[str], mark: str, where: Callable[[int], str]) -> Array | None:
    """None for a column of words. `where` names a row in the refusal of a mixed column."""
    distinct = [cell for cell in dict.fromkeys(cells) if cell.lower() not in GAPS]
    if not any(map(is_number, distinct)) and not all(map(_NUMBER_WITH_UNIT.fullmatch, distinct)):
        return None
    if bad := next((cell for cell in distinct if not NUMBER[mark].fullmatch(cell)), None):
        remedy = (
            f" with the decimal mark {mark!r}; mend it"
            if is_number(bad)
            else "; leave a gap empty, or name the column with --labels (labels=)"
        )
        raise InputError(f"{bad[:40]!r} in {where(cells.index(bad))} is not a number{remedy}")
    plain = str.maketrans({mark: ".", "−": "-", **dict.fromkeys(_GROUPING[mark])})
    numbers = {cell: float(cell.translate(plain)) for cell in distinct}
    return np.array([numbers.get(cell, np.nan) for cell in cells])


def table_catalogue(
    values: Values,
    names: Any,
    labels: Iterable[tuple[Hashable, Any]],
    dims: tuple[str, str] = ("sample", "feature"),
    index: pd.Index | None = None,
) -> Catalogue:
    coords: dict[Hashable, Any] = {dims[1]: names} | ({} if index is None else {dims[0]: index})
    for name, column in labels:
        key = str(name or dims[0]).replace("/", "_")  # Stores cannot hold a name with a slash.
        while key in coords:
            key += "_"
        coords[key] = storable(xr.Variable("row", np.asarray(column)))
    merged = xr.Coordinates()
    for name, own in coords.items():
        if isinstance(own, pd.MultiIndex):
            merged = merged.assign(xr.Coordinates.from_pandas_multiindex(own, name))
        else:
            own = np.array(own, object) if isinstance(own, list) else own
            merged = merged.assign({name: (dims[name == dims[1]], own)})
    return Catalogue.of_one(Source(values, dims, merged, is_table=True))


def frame_catalogue(frame: pd.DataFrame, options: TableOptions) -> Catalogue:
    """As its CSV file is read, but the index and the column names keep their types and names."""
    where, names = "the DataFrame", list(frame.columns)
    options.check_names(names if options.labels else [], where)
    frame, kinds = frame.copy(deep=False), [dtype.kind for dtype in frame.dtypes]
    is_data = np.array([not options.is_label(name) for name in names], bool)
    for position in np.flatnonzero(is_data).tolist():
        if kinds[position] in "OU" and frame.dtypes.iloc[position] != "category":
            column = frame.iloc[:, position]
            cells = [str(v).strip() for v in column.astype(object).where(column.notna(), "")]
            place = f"row {{}}, column {position + 1} of {where}".format
            if (numbers := text_as_numbers(cells, options.decimal or ".", place)) is not None:
                frame.isetitem(position, numbers)
                continue
        is_data[position] = kinds[position] in "iufc" or set(kinds) == {"b"}
    data = frame if is_data.all() else frame.loc[:, is_data]
    if all(isinstance(dtype, np.dtype) for dtype in set(data.dtypes)):
        values = data.to_numpy()
    else:  # Nullable, sparse and Arrow columns.
        is_single = all(getattr(dtype, "numpy_dtype", dtype) == "f4" for dtype in set(data.dtypes))
        values = data.to_numpy("f4" if is_single else "f8", na_value=np.nan)
    if data.columns.inferred_type == "string":  # Numbered columns are those of a plain matrix.
        options.refuse_counters(values, list(data.columns), where)

    labels = ((names[i], frame.iloc[:, i]) for i in np.flatnonzero(~is_data))
    dims = _dim_of(frame.index, "sample"), _dim_of(frame.columns, "feature")
    return table_catalogue(values, data.columns, labels, dims, frame.index)


def _dim_of(index: pd.Index, default: str) -> str:
    """xarray allows no level of a MultiIndex to have its dimension's name."""
    return str(index.name or (f"{default}_" if default in index.names else default))
