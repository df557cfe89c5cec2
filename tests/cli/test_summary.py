import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from dhmd_dask.simulate import simulate


@pytest.fixture(autouse=True)
def matrix(tmp_path):
    np.save(tmp_path / "in.npy", simulate(200, 30, strengths=(40,))["data"].values)


@pytest.mark.parametrize("line", ["denoise in.npy out.nc", "fit in.npy model.zarr"])
def test_json_is_the_same_for_a_job_found_finished(dhmd, line):
    status, out, _ = dhmd(f"{line} --resume --summary-json first.json")
    assert (status, "rank" in out) == (0, True)
    first = json.loads(Path("first.json").read_text())
    assert (
        first.items() >= {"n_components": 1, "input": "in.npy", "finished_earlier": False}.items()
    )
    again = json.loads(dhmd(f"{line} --resume --summary-json -")[1])
    assert again == first | {"finished_earlier": True, "seconds": again["seconds"]}


def test_json_is_alone_on_standard_output(dhmd):
    summary = json.loads(dhmd("denoise in.npy out.zarr --summary-json -")[1])
    assert summary["predicted_error"] == xr.load_dataset("out.zarr").attrs["predicted_error"]


@pytest.mark.parametrize("path", ["in.npy", "out.zarr", "out.zarr/a.json", "absent/a.json", "."])
def test_bad_place_for_json_is_refused_before_the_work(dhmd, tmp_path, path):
    status, _, err = dhmd(f"denoise in.npy out.zarr --summary-json {path}")
    assert (status, "--summary-json" in err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]
