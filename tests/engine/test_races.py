"""Orders of events that are rare in a test and certain in a long life."""

import asyncio
import ctypes
import socket
import struct
import sys

import pytest
from sqlalchemy.util import await_only

from marina.core.commands import Launch
from marina.core.refusals import Refusal
from marina.protocol.link import Link
from marina.protocol.messages import ListCases
from marina.runtime import retry
from marina.store.connect import open_database
from marina.store.database import DatabaseUnavailable
from marina.store.fair_share import current_tenant
from marina.store.tenants import change_settings
from marina_engine import mailbox
from marina_engine.alarms import Alarms
from marina_router.routing import fan_out
from marina_router.services import cases
from testbed.fleet import Fleet, eventually
from tests.engine.driving import CALLER, COUNTER, Recipient, TenantDriver

SO_ATTACH_FILTER = 26


@pytest.fixture
async def lone_desk(sqlite_url):
    async with Fleet(sqlite_url, engines=1) as fleet:
        yield await TenantDriver.open(fleet)


@pytest.fixture
async def postgresql_desk(postgresql):
    async with Fleet(postgresql.migrated_database(), engines=1) as fleet:
        yield await TenantDriver.open(fleet)


def hear_nothing_more(line):
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(drop_all))
    line.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's socket filters")
async def test_a_query_to_a_machine_that_is_lost_comes_to_an_end(postgresql, monkeypatch):
    monkeypatch.setattr("marina.store.postgresql._LOST_SECONDS", 1, raising=False)
    database = open_database(postgresql.new_database())

    def ask_in_vain(connection):
        raw = connection.connection.driver_connection
        hear_nothing_more(raw._transport.get_extra_info("socket"))
        connection.exec_driver_sql("SELECT 1")

    with pytest.raises(DatabaseUnavailable):
        async with asyncio.timeout(15):
            await database.read(ask_in_vain)
    await database.close()


async def test_slow_queries_do_not_stop_a_routers_heartbeat(postgresql_desk):
    router, over = postgresql_desk.fleet.router, asyncio.Event()

    async def hold(tenant_id):
        current_tenant.set(tenant_id)
        await router.read(lambda _: await_only(over.wait()))

    slow = asyncio.gather(*map(hold, range(20)))
    try:
        later = router.heartbeat.lease_until + 1
        await eventually(lambda: router.heartbeat.lease_until > later, 15)
    finally:
        over.set()
        await slow


async def test_cases_that_keep_failing_leave_room_for_others(lone_desk, monkeypatch):
    monkeypatch.setattr(mailbox, "_MAX_QUEUES", 4)
    monkeypatch.setattr(mailbox, "_LAST_RETRY_SECONDS", 0.08)  # still several rounds of settling
    monkeypatch.setattr("marina_engine.outbox._SETTLE_SECONDS", 0.01)
    recipient = Recipient(lone_desk.fleet)
    recipient.refuses = lambda delivery: delivery.number <= 6
    await lone_desk.subscribe()
    numbers = [await lone_desk.launch() for _ in range(7)]
    await eventually(lambda: recipient.first_deliveries(numbers[-1]))
    recipient.refuses = lambda delivery: False
    for number in numbers:
        await eventually(lambda number=number: len(recipient.first_deliveries(number)) == 2)


async def test_a_list_that_waits_for_one_engine_leaves_the_others_alone(fleet, monkeypatch):
    driver = await TenantDriver.open(fleet)
    await fleet.stop_engine(2)
    await eventually(lambda: not fleet.router.engines.is_linked(2))
    epoch, asked = fleet.engines[1].epoch, []
    handle = epoch.handle
    epoch.handle = lambda *call: (asked.append(type(call[2])), handle(*call))
    monkeypatch.setattr(retry, "HOLD_SECONDS", 0.5)
    with pytest.raises(Refusal, match="Engine 2"):
        await fan_out.open_cases(await driver.tenant())
    assert ListCases not in asked


async def test_a_launch_under_a_taken_number_leaves_that_cases_events_alone(lone_desk, monkeypatch):
    driver, fleet = lone_desk, lone_desk.fleet
    other = await fleet.upload(driver.name, COUNTER.replace("Add", "Sum").replace("Count", "Tally"))
    number = await driver.launch()
    recipient, named = Recipient(fleet), set()
    recipient.refuses = lambda delivery: named.add(delivery.specification_id)
    await driver.subscribe()
    monkeypatch.setattr(mailbox.Mailbox, "settle", lambda *_, **__: [])  # within one round
    with pytest.raises(cases.NumberInUse):
        await cases.launch_as(await driver.tenant(), number, other.id, CALLER, Launch())
    await driver.count_to(number, 1)
    assert await eventually(lambda: named) == {driver.specification.id}


async def test_new_settings_take_locks_in_the_order_of_commits(postgresql_desk):
    driver, database = postgresql_desk, postgresql_desk.fleet.database
    count = "UPDATE admissions SET launched = launched + 1 WHERE specification_id"
    await driver.sql(f"{count} = 0")  # which puts that row last in the table
    await driver.sql("ANALYZE admissions")
    locked = asyncio.Event()

    def commit(connection):
        connection.exec_driver_sql(f"{count} = 0")
        locked.set()
        while not connection.exec_driver_sql(
            "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        ).rowcount:
            await_only(asyncio.sleep(0.01))
        return connection.exec_driver_sql(f"{count} > 0").rowcount

    committing = asyncio.create_task(database.write(commit))
    await locked.wait()
    await database.write(change_settings, driver.id, title="Ede")
    assert await committing == 2  # the version, and all versions together


async def test_choosing_the_highest_number_does_not_use_up_the_others(lone_desk):
    driver = lone_desk
    for number in (1, cases.HIGHEST_NUMBER):
        chosen = (number, driver.specification.id, CALLER, Launch())
        await cases.launch_as(await driver.tenant(), *chosen)
    assert await driver.launch() == 2


async def test_alarms_end_with_their_epoch_even_when_one_has_just_been_set(lone_desk):
    epoch = lone_desk.fleet.engines[1].epoch
    for turns in range(4):
        alarms = Alarms(epoch.context, epoch.cases)
        running = asyncio.create_task(alarms.run())
        await eventually(lambda alarms=alarms: alarms._changed._waiters)
        alarms.set(0)
        for _ in range(turns):
            await asyncio.sleep(0)
        running.cancel()
        await eventually(running.done, 5)


async def test_a_link_can_be_closed_the_moment_that_it_is_accepted():
    link = Link(print)
    link.close()
    near, far = socket.socketpair()
    with far:
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: link, near)
        assert transport.is_closing()
