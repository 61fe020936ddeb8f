"""URLs that name several PostgreSQL servers."""

import socket

import pytest

from store.database import DatabaseUnavailable, open_database
from store.migrate import is_current
from store.servers import servers_of
from tests.databases import free_port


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
