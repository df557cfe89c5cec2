"""Parquet tables. Labels are read at once, and numbers when they are asked for."""

from typing import Any

import numpy as np

from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, unreadable
from dhmd_dask.io.read.parquet_array import parquet_array
from dhmd_dask.io.read.table import TableOptions, table_catalogue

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
    values = parquet_array(place, names, sizes, dtype)
    if all(values.shape):
        options.refuse_counters(values[:_ROWS_TO_JUDGE, :], names, place.shown)
    return table_catalogue(values, names, labels)


def _is_number(kind: Any) -> bool:
    types = import_extra("pyarrow.types", "parquet")
    tests = types.is_floating, types.is_integer, types.is_decimal, types.is_null
    return any(test(kind) for test in tests)
