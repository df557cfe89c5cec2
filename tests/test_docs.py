"""The manual's Python runs as it is printed, its links lead somewhere, and it omits no name."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import dhmd_dask
from dhmd_dask.api.problem import Inputs
from dhmd_dask.cli._main import COMMANDS, main
from dhmd_dask.simulate import simulate

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "examples/README.md", *MANUAL]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def python_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL))


def prose_of(page):
    return re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)


def links_of(page):
    """The file and the anchor of each link within the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in targets]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def survey():
    return simulate(120, 40, strengths=(20, 8)).compute()


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=lambda page: page.name)
def test_python_examples_run(page, survey, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # What the pages on spectra and on sensors take the reader to have.
    data, ivar = survey["data"] + 10, 1 / (survey["row_variance"] * survey["column_variance"])
    data.to_dataset(name="flux").assign(ivar=ivar).to_netcdf("quasars.nc")
    gaps = np.random.default_rng(0).random(data.shape) < 0.05
    names = {"pm25": data.where(~gaps).rename(sample="time")}

    exec(compile(python_of(page), page.name, "exec"), names)

    if "result = " in python_of(page):
        assert names["result"].attrs["n_components"] > 0


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert broken == []


def test_readme_lists_every_page():
    assert {page.resolve() for page in MANUAL} <= {path for path, _ in links_of(ROOT / "README.md")}


def test_api_reference_has_every_public_name(survey):
    result = dhmd_dask.denoise(survey["data"], normalize=True)
    public = {
        *dhmd_dask.__all__,
        *inspect.signature(dhmd_dask.Denoiser).parameters,
        *(name for name in vars(dhmd_dask.Denoiser) if not name.startswith("_")),
        *Inputs.__annotations__,
        *result.data_vars,
        *result.attrs,
    }
    assert public - set(re.findall(r"`(\w+)[`(]", prose_of("docs/api.md"))) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_command_reference_has_every_option(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    page = text_of("docs/limits.md" if command == "limits" else "docs/cli.md")
    options, documented = (set(re.findall(r"--[\w-]+", text)) for text in (usage, page))
    assert f"dhmd {command}" in page
    assert options - documented == set()
