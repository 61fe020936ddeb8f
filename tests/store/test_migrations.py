import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from store.database import open_database
from store.migrate import all_tables, migrate
from workflow.refusals import Refusal


@pytest.fixture
async def database(database_url):
    database = open_database(database_url)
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
