"""The likelihood and outliers as options, and convergence as an outcome."""

import json
import re
import shutil
import warnings
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr

from dhmd_dask import Denoiser, InputError, denoise, io
from dhmd_dask.cli._convergence import held_warnings
from dhmd_dask.engine import _records
from dhmd_dask.engine.journal import journal, journaled

FIXTURES = Path(__file__).parents[1] / "fixtures"
OUT_OF_CORE = {"dhmd.in-memory-entries": 0, "dhmd.pilot-entries": 5000, "dhmd.band-entries": 5000}
TOO_FEW_PASSES = {"dhmd.most-passes": 2}
NOTICE = "dhmd: the fit has not converged; the results are those of its best step\n"


@pytest.fixture(autouse=True)
def data(tmp_path):
    rng = np.random.default_rng(0)
    rates = 3 * rng.gamma(1, 1, (300, 2)) @ rng.gamma(1, 1, (2, 40))
    data = {"counts": 1.0 * rng.poisson(rates), "spiked": rates + rng.standard_normal(rates.shape)}
    data["spiked"][[5, 90, 200], [3, 20, 31]] += 60
    for name, values in data.items():
        np.save(tmp_path / f"{name}.npy", values)
    return data


@pytest.fixture
def interrupt(dhmd, monkeypatch):
    """Run a job as far as its write."""

    def fail(*args, **kwargs):
        raise OSError("no space")

    def run(line):
        with monkeypatch.context() as patch:
            patch.setattr(io, "write_dataset", fail)
            assert dhmd(line)[0] == 1

    return run


@pytest.mark.parametrize("command", ["denoise", "fit"])
@pytest.mark.parametrize(
    ("arguments", "chosen"),
    [
        ("counts.npy out.zarr", "poisson"),
        ("counts.npy out.zarr --likelihood normal", "normal"),
        ("spiked.npy out.zarr", "normal"),
    ],
)
def test_the_summary_shows_the_likelihood(dhmd, command, arguments, chosen):
    status, out, err = dhmd(f"{command} {arguments} --summary-json s.json")
    assert (status, err) == (0, "")
    assert re.search(rf"\nlikelihood +{chosen}\nconverged +yes\n", out)
    summary = json.loads(Path("s.json").read_text())
    assert summary["likelihood"] == chosen
    assert summary["converged"] is True


@pytest.mark.parametrize("command", ["denoise", "fit"])
@pytest.mark.parametrize(("flag", "count"), [("", 3), ("--no-outliers", 0)])
def test_no_outliers_keeps_every_entry(dhmd, command, flag, count):
    out = dhmd(f"{command} spiked.npy out.zarr {flag} --summary-json -")[1]
    assert json.loads(out)["n_outliers"] == count


@pytest.mark.parametrize(
    ("name", "flag"), [("counts", "--likelihood normal"), ("spiked", "--no-outliers")]
)
def test_validate_heeds_the_options(dhmd, name, flag):
    usual, changed = dhmd(f"validate {name}.npy"), dhmd(f"validate {name}.npy {flag}")
    assert usual[0] == changed[0] == 0
    assert usual[1] != changed[1]


@pytest.mark.parametrize("line", ["denoise {} out.zarr", "fit {} out.zarr", "validate {}"])
def test_poisson_with_stated_noise_is_refused(dhmd, line):
    status, out, err = dhmd(line.format("counts.npy") + " --likelihood poisson --sigma 2")
    assert (status, out) == (2, "")
    assert re.fullmatch(r"dhmd: the Poisson likelihood .*\n", err)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    "noise",
    [{"ivar": 2.0}, {"variance": 2.0}, {"row_cov": np.ones(300)}, {"column_cov": np.eye(40)}],
)
def test_poisson_with_any_given_noise_is_refused_in_python(data, noise):
    with pytest.raises(InputError, match="Poisson likelihood"):
        denoise(data["counts"], likelihood="poisson", **noise)


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_no_convergence_is_said_once_and_stored(dhmd, recwarn, name):
    line = f"denoise spiked.npy {name} --resume"
    with dask.config.set(TOO_FEW_PASSES):
        status, out, err = dhmd(line)
        _, summary, notice = dhmd(f"{line} --summary-json -")
    assert (status, err, out.count("converge")) == (0, "", 1)
    assert re.search(r"\nconverged +no; ", out)
    assert not [warning for warning in recwarn if "converge" in str(warning.message)]
    assert xr.load_dataset(name).attrs["converged"] == 0
    assert json.loads(summary)["converged"] is False
    assert notice == NOTICE


@pytest.mark.parametrize("line", ["fit spiked.npy model.zarr --quiet", "validate spiked.npy"])
def test_no_convergence_is_said_where_there_is_no_summary(dhmd_process, monkeypatch, line):
    monkeypatch.setenv("DASK_DHMD__MOST_PASSES", "2")
    status, _, err = dhmd_process(line)
    assert (status, err) == (0, NOTICE)


def test_other_warnings_are_not_held():
    with pytest.warns(RuntimeWarning, match="overflow"), held_warnings() as held:
        warnings.warn("overflow", RuntimeWarning, stacklevel=1)
    assert held == []


def test_xarray_itself_can_write_a_result_and_a_model_remembers(data, tmp_path):
    model = Denoiser()
    with dask.config.set(TOO_FEW_PASSES), pytest.warns(RuntimeWarning, match="not converged"):
        result = model.fit_denoise(data["spiked"])
    result[["scores"]].compute().to_netcdf(tmp_path / "out.nc")
    assert xr.load_dataset(tmp_path / "out.nc").attrs["converged"] == 0
    model.save(tmp_path / "model.zarr")
    assert Denoiser.load(tmp_path / "model.zarr").summary_["converged"] is False


def test_a_model_of_format_1_claims_no_convergence(dhmd):
    shutil.unpack_archive(FIXTURES / "model-format-1-wide.tar.gz", filter="data")
    np.save("new.npy", np.load("results.npz")["data"])
    status, out, err = dhmd("denoise new.npy out.nc --model model.zarr")
    assert (status, err, "likelihood" in out, "converged" in out) == (0, "", True, False)


@pytest.mark.parametrize(
    ("flag", "setting"), [("--likelihood normal", "likelihood"), ("--no-outliers", "outliers")]
)
def test_resume_compares_the_options(dhmd, interrupt, flag, setting):
    interrupt(line := "denoise counts.npy out.zarr --resume")
    status, _, err = dhmd(f"{line} {flag}")
    assert (status, f"the setting {setting} has changed" in err) == (2, True)


@pytest.mark.parametrize("route", [{}, OUT_OF_CORE], ids=["in memory", "out of core"])
@pytest.mark.parametrize("name", ["counts", "spiked"])
@pytest.mark.parametrize("dim", ["sample", "feature"])
def test_resume_replays_every_pass(dhmd, interrupt, route, name, dim):
    with dask.config.set(route):
        interrupt(line := f"denoise {name}.npy out.zarr --resume --dim {dim}")
        n_records = len(list(Path().glob("out.zarr*/*.npz")))
        assert dhmd(line)[1].count("done earlier") == n_records > 0
        assert dhmd(f"denoise {name}.npy whole.zarr --dim {dim}")[0] == 0
    xr.testing.assert_identical(xr.load_dataset("out.zarr"), xr.load_dataset("whole.zarr"))


def test_a_job_begun_before_these_options_is_refused(dhmd, interrupt):
    interrupt(line := "denoise counts.npy out.zarr --resume")
    path = Path("out.zarr.dhmd-unfinished/job.json")
    identity = json.loads(path.read_text())
    del identity["the setting likelihood"], identity["the setting outliers"]
    path.write_text(json.dumps(identity))
    status, _, err = dhmd(line)
    assert (status, "cannot resume" in err, "--overwrite" in err) == (2, True, True)


@pytest.mark.parametrize(
    "kind", [("dhmd_dask.solve._model", "Model"), ("dhmd_dask.solve._fit", "Fit")]
)
def test_a_record_of_a_class_that_is_gone_or_changed_is_computed_again(tmp_path, monkeypatch, kind):
    with monkeypatch.context() as patch:
        patch.setattr(_records, "_described", lambda *_: ["dataclass", *kind, ["dict", [], []]])
        record = _records.to_bytes(None)
    with io.job(tmp_path / "out.zarr", [], {}, resume=False, overwrite=False) as stage:
        stage.write("000-fit.npz", record)
        with journal(stage, pytest.fail):
            assert journaled("fit", lambda: 7) == 7
        assert _records.from_bytes(stage.read("000-fit.npz")) == 7
