import re

import numpy as np
import pytest

import dhmd_dask
from dhmd_dask import noise, theory
from dhmd_dask.simulate import simulate


def thresholds(out):
    return [float(text) for text in re.findall(r"(\S+) +\(strength", out)]


def table(out):
    return np.loadtxt(out.replace(",", "").splitlines()[7:], ndmin=2)


def test_files_of_variances_give_the_known_limits(dhmd):
    np.save("rows.npy", np.repeat([0.1, 1.1], [40, 360]))
    np.savetxt("columns.txt", np.repeat([0.5, 1.5], 50))
    status, out, _ = dhmd(
        "limits --row-variances rows.npy --column-variances columns.txt --amplitudes 0.03,0.1"
    )
    assert status == 0
    assert thresholds(out)[:2] == pytest.approx([0.639777 / 20, 0.908295 / 20], rel=1e-3)
    faint, clear = table(out)
    assert faint[[2, 3, 4, 6]].tolist() == [0, 0, 1, np.ceil(400 * (0.639777 / 0.6) ** 4)]
    assert clear[[2, 4]] == pytest.approx([0.557, 0.527])


def test_the_rows_it_asks_for_reach_the_overlap(dhmd):
    question = "limits --columns 200 --column-spread 1 --amplitudes 0.02 --overlap 0.8 --rows"
    needed = int(table(dhmd(f"{question} 100")[1])[0, -1])
    assert table(dhmd(f"{question} {needed}")[1])[0, 3] == 0.8


def test_spread_correlation_and_units(dhmd):
    _, out, _ = dhmd("limits --rows 5000 --columns 4000 --row-ar 0.9 --column-spread 0.5 --noise 3")
    columns = np.random.default_rng(0).lognormal(0, 0.5, 10**5)
    expected = theory.faintest_amplitude(noise.AR(0.9, 5000, 9).spectrum(), columns, 5000, 4000)
    assert thresholds(out)[0] == pytest.approx(expected, rel=0.01)
    assert table(out)[:, 1].tolist() == [1.5, 2, 4, 10]


def test_a_fitted_model_gives_the_simulated_strengths(dhmd):
    made = simulate(2000, 300, strengths=(20, 8), row_spread=0.5, column_spread=0.5)
    dhmd_dask.Denoiser().fit(made.data.values).save("model.zarr")
    status, out, _ = dhmd("limits --model model.zarr")
    assert status == 0
    assert table(out)[:, 1] == pytest.approx([20, 8], rel=0.15)
    larger = dhmd("limits --model model.zarr --rows 32000")[1]
    assert thresholds(larger)[0] == pytest.approx(thresholds(out)[0] / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--rows 9", "--columns"),
        ("--rows 9 --columns 9 --row-ar 1", "stationary"),
        ("--rows 9 --columns 9 --row-spread -1", "--row-spread"),
        ("--rows 9 --columns 9 --overlap 1", "overlap"),
        ("--rows 9 --columns 9 --strengths 2,0", "--strengths"),
        ("--rows 9 --column-variances absent.txt", "absent.txt"),
        ("--model m.zarr --row-spread 1", "--row-spread"),
    ],
)
def test_bad_input_gets_one_line(dhmd, options, reason):
    status, out, err = dhmd(f"limits {options}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert reason in err
