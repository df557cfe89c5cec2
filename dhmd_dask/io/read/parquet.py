"""Parquet files, and folders of them. Labels are read at once, and numbers when asked for."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from dhmd_dask.errors import InputError
from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place, natural_order
from dhmd_dask.io.read.catalogue import Catalogue, parsing
from dhmd_dask.io.read.joined import Joined
from dhmd_dask.io.read.parquet_array import parquet_array
from dhmd_dask.io.read.table import TableOptions, table_catalogue

_ROWS_TO_JUDGE = 1000
_UNNAMED_INDEX = ("__index_level_0__", "__null_dask_index__")


def parquet_parts(folder: Place) -> list[str]:
    """The files of a table as Spark, Dask and Arrow write it, whose own notes begin with _ or ."""
    names = [name for name in folder.files() if not re.search(r"(^|/)[_.][^/=]*(/|$)", name)]
    return sorted(filter(None, names), key=natural_order)


def parquet_catalogue(place: Place, options: TableOptions, parts: Sequence[str] = ()) -> Catalogue:
    files = {part: (place / part).pinned() for part in parts} or {"": place}
    names: Any = None
    arrays, labels = [], []
    for part, file in files.items():
        names, array, own = _part(file, options, names)
        partition = {key: unquote(value) for key, value in re.findall("([^/]+)=([^/]*)/", part)}
        arrays.append(array)
        labels.append(own.assign(**partition))
    values = arrays[0] if len(arrays) == 1 else Joined.of(arrays, 0)
    if all(values.shape):
        options.refuse_counters(values[:_ROWS_TO_JUDGE, :], names, place.shown)
    return table_catalogue(values, names, pd.concat(labels).items())


def _part(place: Place, options: TableOptions, expected: list[str] | None) -> tuple[Any, Any, Any]:
    """The names of its numeric columns, their values, and a frame of the others."""
    parquet = import_extra("pyarrow.parquet", "parquet")
    with parsing(place.shown, "Parquet"), place.open() as stream:
        file = parquet.ParquetFile(stream)
        schema, metadata = file.schema_arrow, file.metadata
        options.check_names(schema.names, place.shown)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        numeric = (column.name for column in schema if _is_number(column.type))
        names = [name for name in numeric if name not in index and not options.is_label(name)]
        others = file.read(sorted(set(schema.names) - set(names), key=schema.names.index))
    if expected is not None and set(names) != set(expected):
        odd = min(set(names) ^ set(expected))
        raise InputError(f"{place.shown} and the first part differ in column {odd!r}; remove one")
    labels = others.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    labels = labels.reindex(range(metadata.num_rows))
    for note in index:  # pandas stores an even index as a note, not as a column.
        even = range(note["start"], note["stop"], note["step"]) if isinstance(note, dict) else ()
        if even and len(even) == len(labels):
            labels[str(note["name"] or _UNNAMED_INDEX[0])] = even
    if "index" not in labels:
        labels = labels.rename(columns=dict.fromkeys(_UNNAMED_INDEX, "index"))
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    dtype = np.dtype("f4" if all(schema.field(name).type == "float" for name in names) else "f8")
    return expected or names, parquet_array(place, expected or names, sizes, dtype), labels


def _is_number(kind: Any) -> bool:
    types = import_extra("pyarrow.types", "parquet")
    tests = types.is_floating, types.is_integer, types.is_decimal, types.is_null
    return any(test(kind) for test in tests)
