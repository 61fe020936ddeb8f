import os
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.corpus import ROOT

# With -S no .pth file is read, so the editable install of the checkout is out of sight.
_PROGRAM = """
import asyncio, sys
from store.database import open_database
from store.migrate import migrate

async def make_tables():
    database = open_database("sqlite:///marina.db")
    await database.write(migrate)
    await database.close()

asyncio.run(make_tables())
import management.app, marina.demo, router.app
print(*(getattr(module, "__file__", None) for module in sys.modules.values()), sep="\\n")
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        yield wheel


def test_the_wheel_holds_every_file_of_every_package(wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = {file.parent.name for file in ROOT.glob("*/__init__.py")} - {"tests", "benchmarks"}
    assert packages == set(project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"])
    files = (file for name in packages for file in (ROOT / name).rglob("*") if file.is_file())
    expected = {str(file.relative_to(ROOT)) for file in files if file.suffix != ".pyc"}
    assert {".py", ".html", ".css", ".js", ".yawl"} <= {Path(name).suffix for name in expected}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_runs_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(site := tmp_path / "site")
    search = os.pathsep.join([str(site), sysconfig.get_path("purelib")])

    def python(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": search}, "text": True}
        return subprocess.check_output([sys.executable, "-S", *arguments], **options)

    loaded = python("-c", _PROGRAM).splitlines()
    assert str(site / "router" / "app.py") in loaded
    assert not [file for file in loaded if file.startswith(str(ROOT)) and "site-" not in file]
    ran = python("-m", "marina", "run", site / "examples" / "complaint.yawl", "--auto")
    assert "The case is completed." in ran
