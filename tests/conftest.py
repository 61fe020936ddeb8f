import gc
import os
import shutil

import pytest

from marina.runtime.tuning import collect_seldom
from testbed.databases import PostgresqlServer, migrate_in_thread

LONGEST_FILES = {"test_replay", "test_cluster", "test_one_machine", "test_examples", "test_demo"}


@pytest.fixture(scope="session")
def postgresql():
    with PostgresqlServer() as server:
        yield server


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "marina.db"
    migrate_in_thread(f"sqlite:///{path}")
    return path


@pytest.fixture
def sqlite_url(migrated_sqlite, tmp_path):
    return f"sqlite:///{shutil.copy(migrated_sqlite, tmp_path)}"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """A migrated database of each kind in turn. Copying one is quicker than migrating."""
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite_url")
    return request.getfixturevalue("postgresql").migrated_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_database_url(request, tmp_path):
    """A database of each kind in turn, without tables."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/marina.db"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
async def fleet(sqlite_url):
    """Two engines and a router on SQLite."""
    from testbed.fleet import Fleet

    async with Fleet(sqlite_url) as running:
        yield running


@pytest.fixture
async def any_fleet(database_url):
    """The same on each database in turn, for what depends on SQL."""
    from testbed.fleet import Fleet

    async with Fleet(database_url) as running:
        yield running


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)


def pytest_collection_finish():
    """Keeps the garbage collector from going through every module and test again and again."""
    gc.freeze()
    collect_seldom()


def pytest_sessionfinish(session):
    """Where everything is installed, a skip is a test that silently stopped running."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("MARINA_TESTS_FORBID_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
