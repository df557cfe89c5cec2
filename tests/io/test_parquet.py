import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from dhmd_dask.io import open_survey
from dhmd_dask.io.read import parquet_array

MATRIX = np.random.default_rng(0).normal(size=(100, 40))
MATRIX[::7, ::3] = np.nan
BANDS = [(slice(start, start + 10), slice(None)) for start in range(0, 100, 10)]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_array, "_ROWS_AT_ONCE", 8)

    def stored(group_size):
        table = pd.DataFrame(MATRIX).add_prefix("x")
        table.to_parquet(tmp_path / "a.parquet", row_group_size=group_size)
        return pickle.loads(pickle.dumps(open_survey(tmp_path / "a.parquet").values))

    return stored


@pytest.mark.parametrize("group_size", [7, 45, 100])
def test_regions_in_any_order(stored, group_size):
    values = stored(group_size)
    odd = np.s_[50:99:4, 3:39], np.s_[46:60, 3:39], np.s_[9:9, :], np.s_[99:, ::5], np.s_[:, :]
    regions = [*BANDS, *odd, *BANDS[::-3]]
    for region, block in zip(regions, values.read_each(regions), strict=True):
        assert_array_equal(block, MATRIX[region], strict=True)
        assert_array_equal(values[region], MATRIX[region], strict=True)


@pytest.mark.parametrize(("rows_held", "decodes", "width"), [(100, 1, 40), (50, 2, 1)])
def test_a_group_is_decoded_once_if_it_can_be_held(stored, monkeypatch, rows_held, decodes, width):
    monkeypatch.setattr(parquet_array, "_MOST_BYTES_HELD", MATRIX[:rows_held].nbytes)
    values, decoded, iter_batches = stored(100), [], pq.ParquetFile.iter_batches

    def recording(file, size, groups, names, **options):
        decoded.extend(names)
        return iter_batches(file, size, groups, names, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", recording)
    assert_array_equal(np.vstack(list(values.read_each(BANDS))), MATRIX)
    assert len(decoded) == decodes * MATRIX.shape[1]
    assert values.decodes_once == (decodes == 1)
    assert values.chunks == (100, width)


def test_every_kind_of_number_becomes_a_float(tmp_path):
    columns = {
        "count": [1, None, 2**53 + 1],
        "price": [Decimal("0.5"), Decimal("-2.25"), None],
        "empty": [None] * 3,
        "single": np.float32([3, 1, 2]),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    expected = [[np.nan, -2.25, np.nan, 1], [2.0**53, np.nan, np.nan, 2]]
    assert_array_equal(open_survey(tmp_path / "a.parquet").values[1:, :], expected)
