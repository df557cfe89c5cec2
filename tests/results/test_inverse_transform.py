import pytest
import xarray as xr

from dhmd_dask import Denoiser
from dhmd_dask.simulate import simulate


@pytest.mark.parametrize("n_components", [0, 2])
def test_lazy_scores_keep_their_chunks(n_components):
    data = simulate(200, 60, strengths=(20, 8))["data"].compute().assign_coords(feature=range(60))
    model = Denoiser(n_components).fit(data)
    scores = model.transform(data).compute()
    with xr.set_options(use_opt_einsum=False):
        signal = model.inverse_transform(scores.chunk(sample=100))
    assert signal.chunks == ((100, 100), (60,))
    expected = scores @ model.features_["components"] + model.features_["column_mean"]
    xr.testing.assert_allclose(signal, expected)
