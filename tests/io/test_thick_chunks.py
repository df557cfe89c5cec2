"""Chunks thicker than a band are decoded a part at a time."""

import itertools
from compression import zstd

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from dhmd_dask import io
from dhmd_dask.errors import InputError

VALUES = np.random.default_rng(0).standard_normal((50, 7, 9)).astype("f4")


def stored(path, **options):
    store = zarr.create_array(path, shape=VALUES.shape, chunks=(20, 4, 5), dtype="f4", **options)
    store[:] = VALUES
    return io.open_survey(path).values


def regions(borders):
    return [np.s_[a:b, :, :] for a, b in itertools.pairwise(borders) if a < b]


@pytest.fixture(scope="module", params=[2, 3])
def array(request, tmp_path_factory):
    return stored(tmp_path_factory.mktemp("thick") / "a.zarr", zarr_format=request.param)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(borders=st.lists(st.integers(0, 50), max_size=8))
def test_regions_in_any_order_hold_the_stored_values(array, borders):
    for region, block in zip(regions(borders), array.read_each(regions(borders)), strict=True):
        np.testing.assert_array_equal(block, VALUES[region])


def test_successive_regions_open_each_chunk_once(tmp_path, monkeypatch):
    array, opened, real = stored(tmp_path / "a.zarr"), [], zstd.ZstdDecompressor
    # A file that is rewound makes a new decompressor too.
    monkeypatch.setattr(
        "compression.zstd._zstdfile.ZstdDecompressor", lambda **_: opened.append(1) or real()
    )
    blocks = list(array.read_each(regions(range(0, 51, 5))))
    np.testing.assert_array_equal(np.concatenate(blocks), VALUES)
    assert len(opened) == 3 * 2 * 2


@pytest.mark.parametrize("chunk", ["0", "2"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-20],
        lambda content: b"",
        lambda content: content + content,
        lambda content: content + b"trailing bytes",
        lambda content: content[:-30] + bytes([content[-30] ^ 1]) + content[-29:],
    ],
)
def test_a_damaged_chunk_is_named(tmp_path, chunk, damage):
    stored(tmp_path / "a.zarr", compressors=zarr.codecs.ZstdCodec(checksum=True))
    file = tmp_path / "a.zarr" / "c" / chunk / "0" / "0"
    file.write_bytes(damage(file.read_bytes()))
    array = io.open_survey(tmp_path / "a.zarr").values
    with pytest.raises(InputError, match=f"chunk c/{chunk}/0/0"):
        list(array.read_each(regions(range(0, 51, 5))))
