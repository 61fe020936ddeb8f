"""PostgreSQL servers as operators have them: several in one URL, full, or set up unsafely."""

import asyncio
import io
import socket

import pytest

from marina.cli.backups import back_up
from marina.core.refusals import Refusal
from marina.node.folder import DataFolder
from marina.store.connect import open_database
from marina.store.database import DatabaseUnavailable
from marina.store.fleet import add_engine
from marina.store.migrate import is_current, migrate
from marina.store.postgresql_checks import check_connection_limit, check_server
from marina.store.postgresql_hosts import servers_of
from testbed.databases import PostgresqlServer, free_port
from tests.management.admin import for_operator


@pytest.mark.parametrize(
    ("url", "servers"),
    [
        ("postgresql://user:p%40ss@db/name", [("db", 5432)]),
        ("postgresql://user@one:1,two/name", [("one", 1), ("two", 5432)]),
        ("postgresql://[::1]:7/name", [("::1", 7)]),
        ("postgresql:///name?host=one,two&port=1,2", [("one", 1), ("two", 2)]),
        ("postgresql:///name?host=/run/postgresql", []),
        ("sqlite:////data/marina.db", []),
    ],
)
def test_the_servers_are_read_as_libpq_reads_them(url, servers):
    assert servers_of(url) == servers


async def test_a_server_that_never_answers_does_not_hide_the_primary(postgresql):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        before = f"@127.0.0.1:{silent.getsockname()[1]},127.0.0.1:{free_port()},"
        database = open_database(postgresql.new_database().replace("@", before))
        assert await database.read(is_current) is False
        await database.close()


async def test_without_any_server_the_database_is_unavailable():
    database = open_database(f"postgresql://marina@127.0.0.1:{free_port()},127.0.0.1:{free_port()}")
    with pytest.raises(DatabaseUnavailable):
        await database.read(is_current)


async def test_a_backup_takes_a_url_with_several_servers(postgresql, tmp_path):
    url = postgresql.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    database, folder = open_database(url), DataFolder(tmp_path)
    await database.write(migrate)
    await database.close()
    folder.key()
    assert await back_up(folder, url, io.BytesIO(), for_operator, lambda *_: None) > 0


async def test_a_database_that_cannot_hold_all_text_is_refused(postgresql):
    server = ("-h", "127.0.0.1", "-p", str(postgresql.port), "-U", "marina")
    postgresql.run("createdb", *server, "-E", "LATIN1", "-l", "C", "-T", "template0", "latin")
    database = open_database(f"postgresql://marina@127.0.0.1:{postgresql.port}/latin")
    with pytest.raises(Refusal, match="encoding LATIN1"):
        await database.read(check_server)
    await database.close()


@pytest.fixture(scope="module")
def careless_server():
    with PostgresqlServer() as server:
        server.stop()
        settings = "fsync = off\nmax_connections = 5\nsuperuser_reserved_connections = 0\n"
        (server.folder / "postgresql.auto.conf").write_text(settings)
        server.start()
        yield server


@pytest.fixture
async def careless(careless_server):
    database = open_database(careless_server.new_database())
    yield database
    await database.close()


async def test_a_server_that_does_not_flush_is_refused(careless):
    with pytest.raises(Refusal, match="fsync off"):
        await careless.read(check_server)


async def test_engines_that_the_server_has_no_connections_for_are_refused(careless):
    def add(connection):
        add_engine(connection)
        check_connection_limit(connection)

    await careless.write(migrate)
    await careless.write(add)
    with pytest.raises(Refusal, match="needs 10 connections, but PostgreSQL allows 5"):
        await careless.write(add)


async def test_queries_take_turns_when_the_server_is_full(careless):
    def slow(connection):
        return connection.exec_driver_sql("SELECT 1 FROM pg_sleep(0.3)").scalar()

    assert await asyncio.gather(*(careless.read(slow) for _ in range(8))) == [1] * 8
