"""A node starts although the database's replies get lost."""

import contextlib

import pytest

from marina.node import launch
from marina.node.settings import NodeConfig, ProcessConfig
from marina.store.connect import open_database
from marina.store.fleet import list_engines
from marina.store.nodes import Role
from tests.chaos.proxy import Proxy, Trigger, reply_with


@pytest.mark.parametrize(("tag", "nth"), [(b"SELECT 1", 1), (b"COMMIT", 1), (b"COMMIT", 2)])
async def test_a_lost_reply_repeats_the_step_and_adds_nothing_twice(postgresql, tag, nth):
    seen = []

    def matches(*message):
        seen.extend([tag] * reply_with(tag)(*message))
        return len(seen) == nth

    with contextlib.closing(Proxy(postgresql.port)) as proxy:
        url = postgresql.new_database().replace(f":{postgresql.port}/", f":{proxy.port}/")
        node = NodeConfig(roles=tuple(Role), data="", database_url=url, name="a", port=0, engines=2)
        proxy._traps.append(trigger := Trigger(matches, 0))
        database = open_database(url)
        try:
            await launch._register(ProcessConfig(node_config=node, key="a key"), database, {})
            assert trigger.sprung.is_set()
            assert len(await database.read(list_engines)) == 2
        finally:
            await database.close()
