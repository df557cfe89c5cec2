from dataclasses import dataclass
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


@dataclass
class Planted:
    signal: np.ndarray
    sigma: np.ndarray
    noise: np.ndarray
    rng: np.random.Generator

    @property
    def data(self):
        return self.signal + self.noise

    @property
    def ivar(self):
        return self.sigma**-2

    def error(self, result, where=...):
        """The rms error of a result over that of the data."""
        miss = np.asarray(result["denoised"]) - self.signal
        return float(np.sqrt(np.mean(miss[where] ** 2) / np.mean(self.noise[where] ** 2)))


@pytest.fixture(scope="session")
def plant():
    def make(n=400, d=100, amplitudes=(1.0, 0.7, 0.4), seed=0, spread=0.5):
        rng = np.random.default_rng(seed)
        scores = rng.standard_normal((n, len(amplitudes))) * amplitudes
        signal = scores @ rng.standard_normal((len(amplitudes), d))
        sigma = np.outer(rng.lognormal(0, spread, n), rng.lognormal(0, spread, d))
        return Planted(signal, sigma, sigma * rng.standard_normal((n, d)), rng)

    return make


@pytest.fixture(scope="session")
def out_of_core():
    """A context in which small arrays take the route of large ones."""

    def sizes(pilot=20_000, band=20_000, largest_band=2**26):
        entries = {"in-memory": 0, "pilot": pilot, "band": band, "largest-band": largest_band}
        return dask.config.set({f"dhmd.{name}-entries": size for name, size in entries.items()})

    return sizes


@pytest.fixture(params=["in memory", "out of core"])
def either_route(request, out_of_core):
    if request.param == "in memory":
        yield
        return
    with out_of_core(pilot=10_000, band=10_000):
        yield


@pytest.fixture(scope="session")
def survey():
    def load(name):
        if not (SHARED_DATA / f"{name}.nc").exists():
            pytest.skip("the real survey files are not beside this checkout")
        return xr.load_dataset(SHARED_DATA / f"{name}.nc")

    return load
