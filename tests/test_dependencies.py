"""What the code imports, held against what pyproject.toml declares."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from testbed.corpus import ROOT

SOURCE = ("marina", "engine_node", "router", "management", "migrations")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {canonicalize_name(one.name): one for one in map(Requirement, PROJECT["dependencies"])}


@cache
def imports_in(folders):
    """Pairs of a file and the dotted name of something that it imports."""
    found = set()
    for file in (file for folder in folders for file in (ROOT / folder).rglob("*.py")):
        if "0.1.0" in file.parts:
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found |= {(str(file.relative_to(ROOT)), prefix + one.name) for one in node.names}
    return found


def libraries_in(folders):
    modules = {name.partition(".")[0] for _, name in imports_in(folders)}
    modules -= {*sys.stdlib_module_names, *(folder.name for folder in ROOT.iterdir())}
    installed = packages_distributions()
    owners = (
        {canonicalize_name(one) for one in installed.get(module, [module])}
        for module in modules
        if not module.startswith("marina")
    )
    # Several distributions share a namespace package, such as `opentelemetry`.
    return {min(names & REQUIRED.keys() or names) for names in owners}


def test_every_library_that_the_source_imports_is_required():
    assert libraries_in(SOURCE) - REQUIRED.keys() == {"pytest"}
    importers = {file for file, name in imports_in(SOURCE) if name.partition(".")[0] == "pytest"}
    assert importers == {"marina/testing/plugin.py"}  # which only pytest loads


def test_every_library_that_tests_and_benchmarks_import_is_declared():
    extras = (one for extra in PROJECT["optional-dependencies"].values() for one in extra)
    declared = {*REQUIRED, *(canonicalize_name(Requirement(one).name) for one in extras)}
    assert libraries_in(("tests", "testbed", "benchmarks")) - declared == set()


def test_only_the_engine_imports_ray():
    files = {file for file, name in imports_in(SOURCE) if name.partition(".")[0] == "ray"}
    assert {file.partition("/")[0] for file in files} == {"engine_node"}


def test_private_imports_stay_in_their_modules():
    private = {
        (file, name.partition(".")[0])
        for file, name in imports_in(SOURCE)
        if ("._" in name and "__" not in name and not name.startswith("marina"))
        or name.startswith("uvicorn.protocols")
    }
    assert private == {
        ("engine_node/marina_engine/ray_node.py", "ray"),
        ("marina/node/request_limits.py", "uvicorn"),
    }


@pytest.mark.parametrize("library", ["ray", "uvicorn", "asyncpg"])
def test_a_library_whose_private_parts_are_used_is_held_to_one_minor_version(library):
    (bound,) = REQUIRED[library].specifier
    assert (bound.operator, bound.version.count(".")) == ("~=", 2)


def test_benchmarks_do_not_import_tests():
    imported = imports_in(("benchmarks", "testbed"))
    assert {file for file, name in imported if name.partition(".")[0] == "tests"} == set()
