"""`marina up` on a primary with a synchronous replica. The tests share one deployment."""

import asyncio
import shutil
import time

import psutil
import pytest

from marina.core.commands import CancelCase, ReadCase
from marina.core.items import SERVICE, Actor
from marina.protocol.link import SECRET_PURPOSE, Link, LinkLost
from marina.protocol.messages import Apply
from marina.store.cases import locate_case
from marina.store.connect import open_database
from marina.store.secrets import Vault
from marina.store.tenants import find_tenant
from testbed.databases import PostgresqlServer
from testbed.deployment import KEY, Deployment, is_gone, wait_for
from testbed.traffic import TASKS, Traffic, YawlConnection

pytestmark = pytest.mark.xdist_group("postgresql")


@pytest.fixture(scope="module")
def servers():
    with PostgresqlServer() as primary, PostgresqlServer() as replica:
        source = ("-h", "127.0.0.1", "-p", str(primary.port), "-U", "marina")
        replica.stop()
        for entry in replica.folder.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        replica.run("pg_basebackup", *source, "-D", replica.folder, "-R", "-N", "-c", "fast")
        replica.start()
        orders = ("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
        primary.run("psql", *source, "postgres", "-c", orders[0], "-c", orders[1])
        yield primary, replica
        for server in (primary, replica):
            if not (server.folder / "postmaster.pid").exists():
                server.start()  # so that it can be stopped


@pytest.fixture(scope="module")
def marina(servers, tmp_path_factory):
    primary, replica = servers
    # The replica first, which must be passed over for as long as it is one.
    url = primary.new_database().replace("@", f"@127.0.0.1:{replica.port},")
    with Deployment(tmp_path_factory.mktemp("up"), database=url) as marina:
        marina.tenant = marina.add_tenant()
        marina.line = YawlConnection.of(marina.tenant)
        yield marina
        print(marina.log())


async def test_an_engine_that_wakes_after_its_replacement_does_and_says_nothing(marina):
    case = marina.line.launch()
    database = open_database(marina.database_url)
    tenant = await database.read(find_tenant, "ede")
    place = await database.read(locate_case, tenant.id, case)
    await database.close()
    (before,) = [engine for engine in marina.engines() if engine["id"] == place.engine_id]
    frozen = psutil.Process(before["pid"])
    with Traffic(marina.line) as traffic:
        traffic.goes_on()
        frozen.suspend()
        marina.line.finish(case, TASKS[0])
        traffic.goes_on()
        link = await Link.open(before["address"], Vault(KEY).derive(SECRET_PURPOSE), print)
        calls = [
            link.call(
                Apply(tenant.id, tenant.revision, case, place.local_id, Actor("", SERVICE), it)
            )
            for it in (ReadCase(), CancelCase())
        ]
        await asyncio.sleep(0.1)  # they wait in its socket
        frozen.resume()
        answers = await asyncio.gather(*calls, return_exceptions=True)
        assert [type(answer) for answer in answers] == [LinkLost, LinkLost]
        wait_for(lambda: is_gone(frozen))
        marina.line.finish(case, TASKS[1])
        traffic.goes_on()
    await asyncio.to_thread(traffic.check_against, marina.database_url, marina.tenant)


def test_a_restart_of_the_database_fails_no_call_and_replaces_no_process(marina, servers):
    primary, _ = servers
    before = [member["pid"] for member in marina.engines() + marina.routers()]
    with Traffic(marina.line) as traffic:
        traffic.goes_on()
        primary.stop()
        time.sleep(5)  # longer than any lease
        primary.start()
        traffic.goes_on()
    assert [member["pid"] for member in marina.engines() + marina.routers()] == before
    traffic.check_against(marina.database_url, marina.tenant)


def test_promoting_the_replica_fails_no_call_and_loses_nothing(marina, servers):
    primary, replica = servers
    with Traffic(marina.line) as traffic:
        traffic.goes_on()
        primary.stop()
        replica.run("pg_ctl", "-D", replica.folder, "promote")
        traffic.goes_on()
    traffic.check_against(marina.database_url, marina.tenant)


def test_sigterm_stops_everything_even_without_a_database(marina, servers):
    _, replica = servers
    replica.stop()
    assert marina.stop() == 0
