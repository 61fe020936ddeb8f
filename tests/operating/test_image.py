"""What the images are built from is pinned."""

import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from testbed.corpus import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
_PIN = re.compile(r"([a-z0-9-]+)==(\S+)(?: +--hash=sha256:[0-9a-f]{64})+")


@pytest.mark.parametrize(
    ("file", "wanted"),
    [
        ("requirements.txt", PROJECT["project"]["dependencies"]),
        ("build-requirements.txt", PROJECT["build-system"]["requires"]),
    ],
)
def test_a_lock_file_holds_only_pins_with_hashes_and_satisfies_the_project(file, wanted):
    lines = (ROOT / "deploy" / file).read_text().replace("\\\n", "").splitlines()
    assert [line for line in lines if not _PIN.fullmatch(line)] == []
    pins = dict(_PIN.fullmatch(line).groups() for line in lines)
    for one in map(Requirement, wanted):
        version = pins.get(canonicalize_name(one.name))
        assert version and version in one.specifier, f"{one} is not locked. Run make lock."


def test_every_base_image_names_its_debian_release():
    """Another release may sort text differently, which corrupts PostgreSQL's indexes."""
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    bases = re.findall(r"(?m)^FROM (\S+:\S+)", (ROOT / "deploy/Dockerfile").read_text())
    for image in (*bases, services["postgres"]["image"]):
        assert re.search("bookworm|trixie", image), image


def test_the_chart_has_the_projects_version():
    chart = yaml.safe_load((ROOT / "deploy/helm/marina/Chart.yaml").read_text())
    assert chart["appVersion"] == PROJECT["project"]["version"]
