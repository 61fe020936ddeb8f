"""The documented ways to PostgreSQL: libpq's URLs and files, TLS, poolers and a role's limits."""

import asyncio
import io
import os
import socket

import asyncpg
import httpx
import pytest

from marina.cli.backups import back_up, restore_from
from marina.core.refusals import Cause, Refusal
from marina.node.certificate import self_signed
from marina.node.folder import DataFolder
from marina.store.connect import open_database
from marina.store.database import DatabaseUnavailable
from marina.store.migrate import migrate
from marina.store.postgresql_checks import BEHIND_POOLER
from marina.store.postgresql_url import read_url
from marina.store.tenants import Quotas
from testbed.databases import PostgresqlServer, pgbouncer
from testbed.deployment import Deployment
from testbed.fleet import KEY, Fleet, eventually
from tests.engine.driving import TenantDriver
from tests.management.admin import for_operator

# A deferred trigger runs at the commit, and so sees the setting that the commit has.
WATCH_COMMITS = """
CREATE TABLE commits (subject text, setting text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO commits VALUES (TG_TABLE_NAME, current_setting('synchronous_commit')); RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER noted AFTER INSERT ON steps
  INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
CREATE CONSTRAINT TRIGGER noted AFTER INSERT OR UPDATE ON tenants
  INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
"""


async def ask(url, query):
    database = open_database(url)
    try:
        return await database.read(query)
    finally:
        await database.close()


def value_of(sql):
    return lambda connection: connection.exec_driver_sql(sql).scalar()


async def execute(url, sql):
    """As another program would."""
    connection = await asyncpg.connect(url, statement_cache_size=0)
    await connection.execute(sql)
    await connection.close()


async def database_with(server, **defaults):
    url = server.new_database()
    for name, value in defaults.items():
        await execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET {name} = '{value}'")
    return url


@pytest.fixture(params=["direct", "session", "transaction"])
def route(request, postgresql):
    """Turns a database's URL into one that goes this way."""
    if request.param == "direct":
        yield str
    else:
        with pgbouncer(postgresql, request.param) as port:
            yield lambda url: url.replace(f":{postgresql.port}/", f":{port}/")


async def test_cases_run_and_every_commit_is_synchronous(postgresql, route, tmp_path):
    careless = {"synchronous_commit": "off", "default_transaction_isolation": "serializable"}
    direct = await database_with(postgresql, **careless)
    url = route(direct)
    assert await ask(url, lambda connection: connection.info[BEHIND_POOLER]) == (url != direct)
    async with Fleet(url) as fleet:
        await execute(url, WATCH_COMMITS)
        desk = await TenantDriver.open(fleet)
        numbers = await asyncio.gather(*(desk.launch() for _ in range(10)))
        await asyncio.gather(*(desk.count_to(number, 1) for number in numbers))
        await fleet.change_settings(desk.id, quotas=Quotas(open_cases=10))
        with pytest.raises(Refusal) as refused:  # a commit that the database turns down
            await desk.launch()
        assert refused.value.cause is Cause.QUOTA
        await asyncio.gather(*(desk.count_to(number, -1) for number in numbers))
        assert {(await desk.view(number)).state for number in numbers} == {"completed"}
        seen = await desk.sql("SELECT DISTINCT subject, setting FROM commits ORDER BY 1")
        assert seen == [("steps", "on"), ("tenants", "on")]
        assert await desk.sql("SHOW default_toast_compression") == [("lz4",)]

        other = await asyncpg.connect(url, statement_cache_size=0)
        for _ in range(3):  # the pooler's other clients keep their own settings
            assert await other.fetchval("SHOW synchronous_commit") == "off"
        await other.close()
        (tmp_path / "key").write_text(KEY)
        file = io.BytesIO()
        rows = await back_up(DataFolder(tmp_path), url, file, for_operator, lambda *_: None)
    target = route(postgresql.new_database())
    assert await restore_from(DataFolder(tmp_path), target, file, lambda: None) == rows


async def test_a_process_frozen_within_a_statement_loses_its_locks(postgresql):
    url = postgresql.new_database()
    frozen, harmless = await asyncpg.connect(url), await asyncpg.connect(url)
    for connection, lock in ((frozen, 1), (harmless, 2)):
        await connection.execute(f"BEGIN; SELECT pg_advisory_xact_lock({lock})")
        await connection.prepare("SELECT 1")
    database = open_database(url)
    try:
        async with asyncio.timeout(60):
            await database.write(lambda c: c.exec_driver_sql("SELECT pg_advisory_xact_lock(1)"))
        await eventually(frozen.is_closed)
        assert await harmless.fetchval("SELECT 2") == 2
    finally:
        harmless.terminate()
        await database.close()


@pytest.mark.parametrize("limit", ["statement_timeout", "lock_timeout"])
@pytest.mark.parametrize("job", ["backup", "migration"])
async def test_a_time_limit_of_the_role_does_not_end_a_long_job(postgresql, tmp_path, limit, job):
    url, folder = postgresql.new_database(), DataFolder(tmp_path)
    folder.key()
    database = open_database(url)
    await database.write(migrate)
    await database.close()
    rival = await asyncpg.connect(url)
    await rival.execute(f"ALTER ROLE marina IN DATABASE {url.rpartition('/')[2]} SET {limit} = 500")
    await rival.execute("BEGIN; LOCK alembic_version")
    database = open_database(url)
    running = asyncio.create_task(
        back_up(folder, url, io.BytesIO(), for_operator, lambda *_: None)
        if job == "backup"
        else database.write(migrate)
    )
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    await eventually(lambda: running.done() or rival.fetchval(waiting))
    await asyncio.sleep(0.7)
    await rival.close()
    await running
    await database.close()


@pytest.mark.parametrize(
    "query",
    [
        "connect_timeout=10&channel_binding=prefer&keepalives=1",
        "keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=9000",
        "channel_binding=disable&gssencmode=disable&sslcompression=0&sslsni=1&sslcertmode=allow",
        "client_encoding=auto&load_balance_hosts=random&target_session_attrs=read-write",
        "replication=false&requiressl=0&gssdelegation=0&max_protocol_version=latest&",
        "host=/nowhere&hostaddr=127.0.0.1",
    ],
)
async def test_the_parameters_of_libpq_are_taken(postgresql, query):
    assert await ask(f"{postgresql.new_database()}?{query}", value_of("SELECT 'ë'")) == "ë"


@pytest.mark.parametrize(
    ("query", "setting", "value"),
    [
        ("", "application_name", "marina"),
        ("application_name=town", "application_name", "town"),
        ("fallback_application_name=town", "application_name", "town"),
        ("options=-c%20work_mem%3D5MB", "work_mem", "5MB"),
        ("options=-csynchronous_commit%3Doff", "synchronous_commit", "on"),
    ],
)
async def test_settings_in_the_url_reach_the_server(postgresql, query, setting, value):
    assert await ask(f"{postgresql.new_database()}?{query}", value_of(f"SHOW {setting}")) == value


async def test_keepalives_reach_the_socket(postgresql):
    def options(connection):
        line = connection.connection.driver_connection._transport.get_extra_info("socket")
        names = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
        on = line.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        return [on, *(line.getsockopt(socket.IPPROTO_TCP, name) for name in names)]

    url = postgresql.new_database()
    given = "keepalives_idle=30&keepalives_interval=7&keepalives_count=3"
    assert await ask(f"{url}?{given}", options) == [1, 30, 7, 3]
    assert (await ask(f"{url}?keepalives=0", options))[0] == 0


async def test_the_query_goes_before_the_rest_of_the_url(postgresql):
    name = postgresql.new_database().rpartition("/")[2]
    query = f"host={postgresql.folder}&port={postgresql.port}&user=marina&dbname={name}"
    url = f"postgresql://nobody@%2Fnowhere/none?{query}"
    assert await ask(url, value_of("SELECT current_database()")) == name


def test_the_time_to_connect_comes_from_the_url_or_the_environment(monkeypatch):
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "20")
    assert read_url("postgresql://db/name").connect_seconds == 20
    assert read_url("postgresql://db/name?connect_timeout=30").connect_seconds == 30


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("@db/name?gssencmode=require", "gssencmode, which Marina does not support"),
        ("@db/name?require_auth=scram-sha-256", "require_auth, which Marina does not support"),
        ("@db/name?connect_timeout=soon", "connect_timeout that is not a whole number"),
        ("@db/name?channel_binding=require&sslmode=disable", "needs TLS"),
        ("@db/name?hostaddr=127.0.0.1&sslmode=verify-full", "cannot verify"),
        ("@one,two,three/name?port=1,2", "2 ports for 3 hosts"),
        ("/more@db/name", "Write / as %2F"),
    ],
)
def test_what_cannot_be_honoured_is_refused_without_showing_the_password(rest, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        open_database(f"postgresql://marina:secret{rest}")
    assert "secret" not in str(refused.value)


@pytest.fixture(scope="module")
def tls_server():
    """Takes the user `guarded` only with TLS and its password."""
    with PostgresqlServer() as server:
        server.run(
            "psql", server.new_database(), "-c", "CREATE USER guarded SUPERUSER PASSWORD 'pw'"
        )
        server.stop()
        server.certificate = server.folder / "server.pem"
        server.certificate.write_text(self_signed("127.0.0.1"))
        server.certificate.chmod(0o600)
        os.chown(server.certificate, server.user or -1, -1)
        (server.folder / "postgresql.auto.conf").write_text(
            "ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n"
        )
        (server.folder / "pg_hba.conf").write_text(
            "host all marina 127.0.0.1/32 trust\nhostssl all guarded 127.0.0.1/32 scram-sha-256\n"
        )
        server.start()
        yield server


@pytest.mark.parametrize("query", ["sslrootcert=system", "sslmode=require&channel_binding=require"])
async def test_the_server_is_verified_by_the_roots_of_the_system(
    tls_server, query, monkeypatch, tmp_path
):
    url = f"{tls_server.new_database().replace('marina@', 'guarded:pw@')}?{query}"
    (other := tmp_path / "other.pem").write_text(self_signed("127.0.0.1"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(other))
    with pytest.raises(DatabaseUnavailable, match="certificate verify failed"):
        await ask(url, value_of("SELECT 1"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tls_server.certificate))
    assert await ask(url, value_of("SELECT current_user")) == "guarded"


def test_every_process_finds_the_files_in_the_home_folder(tls_server, tmp_path):
    home, name = tmp_path / "home", tls_server.new_database().rpartition("/")[2]
    (home / ".postgresql").mkdir(parents=True)
    (home / ".postgresql" / "root.crt").write_text(tls_server.certificate.read_text())
    (home / ".pgpass").write_text("*:*:*:guarded:pw\n")
    (home / ".pgpass").chmod(0o600)
    (home / ".pg_service.conf").write_text(f"[town]\nuser=guarded\ndbname={name}\n")
    url = f"postgresql://127.0.0.1:{tls_server.port}?service=town&sslmode=verify-full"
    with Deployment(tmp_path, database=url, environment={"HOME": str(home)}) as marina:
        assert httpx.get(f"{marina.url}/healthz").status_code == 200
        assert "not available" not in marina.log()
