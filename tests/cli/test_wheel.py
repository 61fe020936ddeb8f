import os
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from testbed.corpus import ROOT

# With -S no .pth file is read, so the editable install of the checkout is out of sight.
_PROGRAM = """
import asyncio, sys
from marina.store.connect import open_database
from marina.store.migrate import migrate

async def make_tables():
    database = open_database("sqlite:///marina.db")
    await database.write(migrate)
    await database.close()

asyncio.run(make_tables())
import marina.cli.demo, marina_management.app, marina_router.app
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


def test_the_wheel_holds_every_file_and_only_names_that_begin_with_marina(wheel):
    packages = {file.parent.name: file.parent for file in ROOT.glob("*/marina_*/__init__.py")}
    packages |= {"marina": ROOT / "marina", "marina_examples": ROOT / "examples"}
    expected = {
        str(name / file.relative_to(folder))
        for name, folder in packages.items()
        for file in folder.rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }
    assert {".py", ".html", ".css", ".js", ".yawl"} <= {Path(name).suffix for name in expected}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_runs_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(site := tmp_path / "site")
    search = os.pathsep.join([str(site), str(Path(pytest.__file__).parent.parent)])

    def python(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": search}, "text": True}
        return subprocess.check_output([sys.executable, "-S", *arguments], **options)

    loaded = python("-c", _PROGRAM).splitlines()
    assert str(site / "marina_router" / "app.py") in loaded
    assert not [file for file in loaded if file.startswith(str(ROOT)) and "site-" not in file]
    ran = python("-m", "marina", "run", site / "marina_examples" / "complaint.yawl", "--auto")
    assert "The case is completed." in ran


def test_the_command_tells_its_version():
    told = subprocess.check_output([sys.executable, "-m", "marina", "--version"], text=True)
    assert told == f"marina {version('yawl-marina')}\n"
