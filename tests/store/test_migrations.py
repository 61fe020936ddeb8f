import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from marina.core.refusals import Refusal
from marina.store.archive import Kind
from marina.store.backup import header_for
from marina.store.connect import open_database
from marina.store.migrate import all_tables, is_current, migrate


@pytest.fixture
async def database(empty_database_url):
    database = open_database(empty_database_url)
    await database.write(migrate)
    yield database
    await database.close()


async def test_the_migrations_add_up_to_the_tables(database):
    def differences(connection):
        return compare_metadata(MigrationContext.configure(connection), all_tables())

    await database.write(migrate)
    assert await database.read(differences) == []


async def test_a_database_from_a_newer_program_is_refused(database):
    await database.write(lambda c: c.exec_driver_sql("INSERT INTO alembic_version VALUES ('9999')"))
    with pytest.raises(Refusal, match="newer Marina"):
        await database.write(migrate)


@pytest.mark.parametrize("revision", ["3f2a9c1b7d44", "0003", None])
async def test_the_alembic_table_of_another_program_is_named_as_such(empty_database_url, revision):
    database = open_database(empty_database_url)
    await database.write(
        lambda c: c.exec_driver_sql("CREATE TABLE alembic_version (version_num text)")
    )
    if revision:
        insert = f"INSERT INTO alembic_version VALUES ('{revision}')"
        await database.write(lambda c: c.exec_driver_sql(insert))
    for query in (migrate, lambda c: header_for(c, Kind.BACKUP, {})):
        with pytest.raises(Refusal, match="another program: it has a table alembic_version"):
            await database.write(query)
    await database.close()


async def test_other_tables_are_refused_only_if_they_are_in_the_way(empty_database_url):
    database = open_database(empty_database_url)
    await database.write(lambda c: c.exec_driver_sql("CREATE TABLE accounts (id int)"))
    with pytest.raises(Refusal, match="another program: it has a table accounts"):
        await database.write(migrate)
    await database.write(lambda c: c.exec_driver_sql("ALTER TABLE accounts RENAME TO ledger"))
    await database.write(migrate)
    assert await database.read(is_current)
    await database.close()


def test_a_sqlite_that_is_too_old_is_named(sqlite_url, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr("sqlite3.sqlite_version", "3.34.1")
    with pytest.raises(Refusal, match=r"SQLite 3\.34\.1, and Marina needs 3\.35"):
        open_database(sqlite_url)
