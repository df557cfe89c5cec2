import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_array_equal

from dhmd_dask.errors import InputError
from dhmd_dask.io import open_survey

MATRIX = np.arange(24.0).reshape(6, 4)
CUBE = xr.DataArray(
    np.arange(60.0).reshape(3, 4, 5),
    dims=("y", "band", "x"),
    coords={"y": [10, 20, 30], "band": list("ugri"), "height": (("y", "x"), np.ones((3, 5)))},
    attrs={"units": "K"},
    name="flux",
)


def test_numpy_array_is_not_copied():
    survey = open_survey(MATRIX)
    assert survey.values is MATRIX
    assert survey.layout.dims == ("sample", "feature")
    assert (survey.ivar, survey.sigma) == (None, None)


@pytest.mark.parametrize("data", [MATRIX.tolist(), pd.DataFrame(MATRIX), xr.DataArray(MATRIX)])
def test_other_forms_in_memory(data):
    values = open_survey(data).values
    assert isinstance(values, np.ndarray)
    assert_array_equal(values, MATRIX)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda masked: masked,
        lambda masked: da.from_array(masked, chunks=2),
        lambda masked: da.from_delayed(dask.delayed(masked), masked.shape, masked.dtype),
        lambda masked: xr.DataArray(masked.filled(-9), attrs={"_FillValue": -9}),
    ],
)
def test_masked_entries_become_nan(wrap):
    masked = np.ma.masked_equal(MATRIX.astype("int16"), 5)
    assert_array_equal(open_survey(wrap(masked)).values, np.where(MATRIX == 5, np.nan, MATRIX))


def test_unknown_chunk_sizes_are_found_without_touching_the_argument():
    array = da.from_array(MATRIX, chunks=2)
    selected = array[array[:, 0] > 3]
    assert_array_equal(open_survey(selected).values, MATRIX[1:])
    assert np.isnan(selected.shape[0])


def test_sparse_matrix_stays_sparse():
    values = open_survey(scipy.sparse.coo_array(MATRIX)).values
    block = values.blocks[0, 0].compute()
    assert block.format == "csr"
    assert_array_equal(block.toarray(), MATRIX)
    assert open_survey(values).values is values


def test_layout_keeps_the_order_of_the_input():
    layout = open_survey(CUBE, dim=["x", "y"]).layout
    assert (layout.sample_dims, layout.feature_dims) == (("y", "x"), ("band",))
    assert (layout.sample_axes, layout.feature_axes) == ((0, 2), (1,))
    assert (layout.sample_shape, layout.feature_shape) == ((3, 5), (4,))
    assert (layout.name, layout.attrs) == ("flux", {"units": "K"})
    assert open_survey(CUBE.values, dim=-1).layout.sample_axes == (2,)


@pytest.mark.parametrize("rank", [0, 2])
def test_results_get_their_labels(rank):
    layout = open_survey(CUBE, dim=["x", "y"]).layout
    xr.testing.assert_identical(layout.field(CUBE.data), CUBE.rename(None).drop_attrs())
    scores = layout.per_sample(np.zeros((3, 5, rank)))
    assert scores.dims == ("y", "x", "mode")
    assert set(scores.coords) == {"y", "height", "mode"}
    components = layout.per_feature(np.zeros((rank, 4)))
    assert components.dims == ("mode", "band")
    assert components["mode"].values.tolist() == [1, 2][:rank]
    assert set(layout.per_feature(np.zeros(4)).coords) == {"band"}


def test_model_features_must_match_in_any_order():
    template = open_survey(CUBE).layout.per_feature(np.zeros((2, 4, 5)))
    open_survey(CUBE.transpose("x", "y", "band"), dim="y").layout.require_features(template)
    with pytest.raises(InputError, match="coordinate 'band'"):
        open_survey(CUBE.assign_coords(band=list("griz"))).layout.require_features(template)
    with pytest.raises(InputError, match="'x': 4"):
        open_survey(CUBE[..., :4]).layout.require_features(template)


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        (2.0, np.full((1, 1, 1), 2.0)),
        (np.arange(5.0), np.arange(5.0).reshape(1, 1, 5)),
        (xr.DataArray(np.arange(4.0), dims="band"), np.arange(4.0).reshape(1, 4, 1)),
        (CUBE.transpose("x", "y", "band").chunk(2), CUBE.values),
        ("height", np.ones((3, 1, 5))),
    ],
)
def test_noise_is_lined_up_but_not_expanded(noise, expected):
    assert_array_equal(np.asarray(open_survey(CUBE, ivar=noise).ivar), expected, strict=True)
    assert_array_equal(np.asarray(open_survey(CUBE, sigma=noise).sigma), expected, strict=True)


def test_named_noise_and_bounds_are_not_candidates():
    dataset = xr.Dataset({"flux": CUBE, "weight": CUBE, "edges": (("y", "side"), np.ones((3, 2)))})
    dataset["y"].attrs["bounds"] = "edges"
    assert open_survey(dataset, ivar="weight").layout.name == "flux"
    with pytest.raises(InputError, match="data: 'flux', 'weight';"):
        open_survey(dataset)


def test_one_sample_is_enough_to_apply_a_model():
    assert open_survey(MATRIX[:1], min_samples=1).layout.sample_shape == (1,)


def test_layout_survives_pickling():
    layout = pickle.loads(pickle.dumps(open_survey(CUBE).layout))
    assert layout.field(CUBE.data)["band"].values.tolist() == list("ugri")


def _never_read(block):
    raise AssertionError("data was read")


LAZY = CUBE.copy(data=da.ones(CUBE.shape).map_blocks(_never_read, meta=np.empty((0, 0, 0))))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LAZY.to_dataset(), {"var": "flx"}, "no variable 'flx'.*'flux'"),
        (LAZY.to_dataset(), {"ivar": "weight"}, "no variable 'weight'"),
        (LAZY, {"dim": "time"}, "no dimension 'time'.*'y', 'band', 'x'"),
        (LAZY, {"dim": LAZY.dims}, "some but not all"),
        (LAZY, {"ivar": 1, "sigma": 1}, "both ivar and sigma"),
        (LAZY, {"ivar": np.ones(4)}, "does not broadcast"),
        (LAZY, {"ivar": np.ones((1, 3, 4, 5))}, "does not broadcast"),
        (LAZY, {"ivar": LAZY.rename(x="z")}, "dimension 'z'"),
        (LAZY, {"sigma": LAZY.assign_coords(y=[1, 2, 3])}, "sigma.*coordinate 'y'"),
        (LAZY, {"ivar": 1j}, "ivar is complex"),
        (LAZY * 1j, {}, "'flux' is complex"),
        (LAZY[:1], {}, "1 rows"),
        (LAZY.rename(band="mode"), {}, "named 'mode'"),
        (MATRIX[:, :1], {}, "1 columns"),
        (MATRIX[0], {}, "two dimensions"),
        ([[1, 2], [3]], {}, "differ in length"),
        ([["a", "b"], ["c", "d"]], {}, "real numbers"),
    ],
)
def test_refusals_are_one_line_and_read_nothing(data, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        open_survey(data, **options)
    assert "\n" not in str(refusal.value)
