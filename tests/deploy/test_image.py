import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_pins_meet_the_requirements_of_every_format():
    lines = (ROOT / "deploy" / "requirements.txt").read_text().splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pairs}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    optional = [need for extra in Requirement(extras["all"][0]).extras for need in extras[extra]]
    for need in map(Requirement, project["dependencies"] + optional):
        name = canonicalize_name(need.name)
        assert name in pins, "run make pins"
        assert pins[name] in need.specifier, "run make pins"
