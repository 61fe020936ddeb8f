"""Engines that are alive in the database, but that routers cannot reach."""

import asyncio
import contextlib
import os
import socket

from msgspec.structs import replace

from marina.store import fleet as members
from marina.store.fleet import EngineRecord, State
from marina_engine.engine import Engine, EngineSettings
from marina_engine.supervisor import EngineSupervisor
from marina_management.reachability import UnreachableHosts
from marina_management.services.members import describe_engine
from testbed.fleet import KEY, Fleet, eventually
from tests.engine.driving import TenantDriver


class TaskHost:
    """Runs an engine in the test's event loop, where a node would run it in a Ray actor."""

    pid, task = os.getpid(), None

    def serve(self, settings):
        self.task = asyncio.create_task(Engine(settings).run())

    def is_dead(self):
        return bool(self.task and self.task.done())

    def kill(self):
        self.task.cancel()

    ask_to_stop = kill


@contextlib.asynccontextmanager
async def kept_engine(fleet):
    engine_id = await fleet.database.write(members.add_engine, "local")
    settings = EngineSettings(engine_id=0, database_url=fleet.database_url, key=KEY)
    engine_supervisor = EngineSupervisor(settings, TaskHost)
    keeping = asyncio.create_task(engine_supervisor.run())
    try:
        await eventually(lambda: fleet.router.engines.is_linked(engine_id))
        yield engine_id
    finally:
        keeping.cancel()
        await engine_supervisor.stop()
        await engine_supervisor._database.close()


async def test_an_engine_that_routers_cannot_reach_is_shown_logged_and_replaced(sqlite_url, caplog):
    async with Fleet(sqlite_url, engines=0) as fleet, kept_engine(fleet) as engine_id:

        async def is_in(state):
            return (await fleet.database.read(describe_engine, engine_id)).state == state

        desk = await TenantDriver.open(fleet)
        number = await desk.launch()
        with socket.create_server(("127.0.0.1", 0)) as mute:  # connects, and never answers
            await desk.sql(f"UPDATE engines SET address = '127.0.0.1:{mute.getsockname()[1]}'")
            await eventually(lambda: is_in("silent"))
            await desk.count_to(number, -1)
        assert await is_in("serving")
    assert "engine 1 is alive, but cannot be reached at 127.0.0.1:" in caplog.text
    assert "engine 1 cannot be reached, and is replaced" in caplog.text


async def test_one_router_among_several_cannot_have_an_engine_replaced(database_url):
    async with Fleet(database_url, engines=0, routers=0) as fleet:

        def blamed(connection):
            for unreachable in (["a:1", "b:1"], ["a:1"], None):
                report = {"figures": unreachable and {"unreachable": unreachable}}
                members.record_router_heartbeat(
                    connection, members.add_router(connection), 0, report
                )
            return members.unreachable_engines(connection)

        assert await fleet.database.write(blamed) == {"a:1"}


def test_a_node_loses_its_engines_when_a_replacement_cannot_be_reached_either():
    hosts, both = UnreachableHosts(), {"a", "b"}
    first = EngineRecord(1, State.SERVING, "a", "a:1", 1, 0, 0, None, 1, 0)
    second = replace(first, address="a:2")
    assert hosts.observe([first], {"a:1"}, both) == set()
    assert hosts.observe([second], {"a:2"}, both) == {"a"}
    assert hosts.observe([replace(second, node="b")], {"a:2"}, both) == {"a"}
    assert hosts.observe([second], {"a:2"}, {"a"}) == set()
