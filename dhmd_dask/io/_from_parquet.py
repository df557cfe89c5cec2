"""Parquet tables, read a row group at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.io._catalogue import Catalogue, unreadable
from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._file_array import FileArray, Region
from dhmd_dask.io._paths import Place
from dhmd_dask.io._tables import TableOptions, table_catalogue

_ROWS_TO_JUDGE = 1000


def parquet_catalogue(place: Place, options: TableOptions) -> Catalogue:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with place.open() as stream:
        try:
            file = parquet.ParquetFile(stream)
        except (OSError, ValueError) as error:
            raise unreadable(place.shown, "Parquet", error) from None
        schema, metadata = file.schema_arrow, file.metadata
        options.check_names(schema.names, place.shown)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [
            column.name
            for column in schema
            if _is_number(column.type) and column.name not in index
            if not options.is_label(column.name)
        ]
        others = file.read(sorted(set(schema.names) - set(names), key=schema.names.index))
        labels = {name: others[name].to_numpy() for name in others.column_names}
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    single = all(schema.field(name).type == "float" for name in names)
    dtype = np.dtype("f4" if single else "f8")
    groups = _RowGroups(place, names, np.cumsum([0, *sizes]), dtype)
    shape, chunks = (metadata.num_rows, len(names)), (max(sizes, default=1), 1)
    values = FileArray(groups.read, place.shown, shape, dtype, chunks)
    if all(shape):
        options.refuse_counters(values[:_ROWS_TO_JUDGE, :], names, place.shown)
    return table_catalogue(values, names, labels)


def _is_number(kind: Any) -> bool:
    types = import_extra("pyarrow.types", "parquet")
    tests = types.is_floating, types.is_integer, types.is_decimal, types.is_null
    return any(test(kind) for test in tests)


@dataclass(frozen=True)
class _RowGroups:
    place: Place
    names: list[str]
    starts: Array
    dtype: np.dtype[Any]

    def read(self, region: Region) -> Array:
        rows, columns = region
        first = int(np.searchsorted(self.starts, rows.start, "right")) - 1
        groups = range(first, int(np.searchsorted(self.starts, rows.stop)))
        with self.place.open() as stream:
            file = import_extra("pyarrow.parquet", "parquet").ParquetFile(stream)
            table = file.read_row_groups(groups, self.names[columns], use_threads=False)
        table = table.slice(rows.start - self.starts[first], rows.stop - rows.start)
        floats = [column.cast(self.dtype.name, safe=False).to_numpy() for column in table.columns]
        return np.stack(floats, axis=1)[:: rows.step]
