"""A copy of the source in which an engine goes on after another has taken its place."""

import shutil
import tomllib

from testbed.corpus import ROOT

_REMOVALS = (
    ("marina/store/postgresql.py", "AND epoch = $2 FOR SHARE", "AND epoch >= $2"),
    ("marina/store/sqlite.py", "AND epoch = ?", "AND epoch >= ?"),
    ("marina/store/fleet.py", "engines.c.epoch == bindparam", "engines.c.epoch >= bindparam"),
    ("marina_engine/context.py", "monotonic() < self.lease_until", "True"),
)


def copy_without_fencing(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        shutil.copytree(ROOT / package, folder / package.rpartition("/")[2])
    for name, fence, without in _REMOVALS:
        text = (folder / name).read_text()
        assert text.count(fence) == 1, f"the fence in {name} has changed"
        (folder / name).write_text(text.replace(fence, without))
    return folder
