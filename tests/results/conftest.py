import numpy as np
import pytest
import scipy.signal
import xarray as xr

from tests.fit.conftest import either_route, out_of_core, plant, survey

__all__ = ["either_route", "out_of_core", "plant", "survey"]


@pytest.fixture(params=["tall", "wide"])
def shape(request):
    return {"tall": (400, 120), "wide": (120, 400)}[request.param]


@pytest.fixture(scope="session")
def network():
    """Sensors that share two smooth signals. Each has local weather of its own, and some noise."""

    def make(n_times, n_sensors, memory=0.9, seed=0):
        rng = np.random.default_rng(seed)

        def series(count, memory):
            steps = rng.standard_normal((n_times + 100, count)) * np.sqrt(1 - memory**2)
            return scipy.signal.lfilter([1], [1, -memory], steps, axis=0)[100:]

        shared = 2 * series(2, 0.8) @ rng.standard_normal((2, n_sensors))
        local = series(n_sensors, memory) + 0.2 * rng.standard_normal(shared.shape)
        values = shared + local * rng.lognormal(0, 0.3, n_sensors)
        return xr.DataArray(values, dims=("time", "sensor"))

    return make
