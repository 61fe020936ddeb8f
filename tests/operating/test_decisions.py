"""The controller's decisions, without processes."""

import logging
import random
from itertools import count

import pytest
from msgspec.structs import replace

from marina.core.refusals import Refusal
from marina.runtime.logs import JsonLines
from marina.store.commits import StaleEpoch
from marina.store.fleet import EngineRecord, RouterRecord, State, claim_engine, list_engines
from marina.store.nodes import NodeRecord, Role, initialise_installation, lead
from marina.store.placement import assign_engine, drain_engine, remove_drained_engine
from marina_management.placement import place_engines
from marina_management.reachability import unreachable_nodes
from marina_management.scaling import BUSY_SECONDS, QUIET_SECONDS, Scaler
from tests.engine.driving import TenantDriver


def node(name, engines=2, tenant_port=0):
    times = {"heartbeat_at": 1, "silent_ms": 0, "not_hosting_ms": 0}
    return NodeRecord(name, tuple(Role), name, 1, 4, engines, tenant_port, (), (), (), **times)


def engine(number, on, open_cases=0):
    return EngineRecord(number, State.SERVING, on, f"{on}:1", 1, 0, 0, None, 1, open_cases)


def test_a_controller_that_misses_most_router_nodes_blames_nobody():
    nodes = [node("a"), node("b"), node("c"), replace(node("d"), roles=(Role.ENGINE,))]
    assert unreachable_nodes(nodes, {"c", "d"}) == {"c", "d"}
    assert unreachable_nodes(nodes, {"b", "c", "d"}) == set()


def simulate(scaler, hosts, load, seconds):
    """The nodes of the routers in each second, under `load(second)` routers' worth of work."""
    routers, numbers, history = [], count(1), []
    for second in range(seconds):
        share = load(second) / max(1, len(routers))
        routers = [
            replace(
                one,
                requests=one.requests + int(share * 2000),
                metrics={
                    "uptime": one.metrics["uptime"] + 1,
                    "cpu_seconds": one.metrics["cpu_seconds"] + min(1, share),
                },
            )
            for one in routers
        ]
        start_on, drain = scaler.decide(1000 + second, routers, hosts(second))
        routers = [one for one in routers if one.id != drain]
        new = {"uptime": 0, "cpu_seconds": 0}
        routers += [
            RouterRecord(next(numbers), State.SERVING, on, "", 1, 0, 0, new, 0) for on in start_on
        ]
        history.append(sorted(one.node for one in routers))
    return history


@pytest.mark.parametrize("seed", range(20))
def test_a_noisy_but_steady_load_never_makes_routers_come_and_go(seed):
    chance = random.Random(seed)
    level = chance.uniform(0, 3)
    load = lambda _: level * chance.uniform(0.6, 1.4)  # noqa: E731
    counts = list(map(len, simulate(Scaler(1, 6), lambda _: [node("a")], load, 1000)))
    assert counts == sorted(counts)
    assert counts[-1] <= 6


def test_a_burst_adds_no_router_but_lasting_load_does_until_it_ends():
    def load(second):
        return 1 if 10 < second < BUSY_SECONDS + 5 or 50 < second < 100 else 0

    counts = list(map(len, simulate(Scaler(1, 2), lambda _: [node("a")], load, 150)))
    assert set(counts[:50]) == {1}
    assert set(counts[50 + BUSY_SECONDS + 6 : 100 + QUIET_SECONDS - 3]) == {2}
    assert counts[-1] == 1


def test_a_node_that_joins_takes_over_a_router():
    def hosts(second):
        return [node("a"), node("b")] if second > 5 else [node("a")]

    history = simulate(Scaler(2, 2), hosts, lambda _: 0, 20)
    assert (history[0], history[-1]) == (["a", "a"], ["a", "b"])
    assert min(map(len, history)) == 2


def test_every_node_with_a_tenant_port_keeps_a_router():
    doors = [node("a", tenant_port=80), node("b", tenant_port=80), node("c")]
    assert simulate(Scaler(1, 1), lambda _: doors, lambda _: 0, 100)[-1] == ["a", "b"]


def test_the_engines_of_a_lost_node_are_spread_by_the_size_of_the_others():
    fleet = [engine(1, "a"), engine(2, "b"), *(engine(n, "lost") for n in range(3, 7))]
    placed = place_engines(fleet, [node("a", 1), node("b", 2)], {3, 4, 5, 6})
    assert sorted(placed.values()) == ["a", "b", "b", "b"]


def test_only_a_crowded_node_gives_up_an_engine_and_one_at_a_time():
    fleet = [engine(1, "a", 50), engine(2, "a", 5), engine(3, "a", 50), engine(4, "a", 50)]
    hosts = [node("a"), node("b")]
    assert place_engines(fleet, hosts, set()) == {2: "b"}
    assert place_engines(fleet[:2], hosts, set()) == {}
    fleet[1] = replace(fleet[1], node="b")  # which has not taken it up yet
    assert place_engines(fleet, hosts, set()) == {}


async def test_one_controller_leads_until_it_lets_go(any_fleet):
    write = any_fleet.database.write
    await write(initialise_installation, any_fleet.vault)
    assert await write(lead, "first", 600_000)
    assert not await write(lead, "second")
    assert await write(lead, "first", -1)
    assert await write(lead, "second")


async def test_an_engine_is_removed_only_when_empty_and_never_the_last(any_fleet):
    database, desk = any_fleet.database, await TenantDriver.open(any_fleet)
    case = await desk.launch()
    full = (await desk.place(case)).engine_id
    (other,) = any_fleet.engines.keys() - {full}
    assert not await database.write(remove_drained_engine, other)
    await database.write(drain_engine, full)
    with pytest.raises(Refusal, match="last one"):
        await database.write(drain_engine, other)
    assert not await database.write(remove_drained_engine, full)

    await desk.count_to(case, -1)
    late = await database.channel(full, any_fleet.engines[full].epoch.context.claim.epoch)
    assert await database.write(remove_drained_engine, full)
    with pytest.raises(StaleEpoch):
        await late.commit({})
    late.close()
    assert [one.id for one in await database.read(list_engines)] == [other]

    await database.write(assign_engine, other, "there")
    with pytest.raises(StaleEpoch):
        await database.write(claim_engine, other, "a holder", False, {"node": "here"})


def test_a_log_line_tells_where_an_error_arose_but_not_what_it_quotes():
    try:
        int("Jansen")
    except ValueError as error:
        fields = {"msg": "it failed", "request_id": "r1", "exc_info": (ValueError, error, None)}
    line = JsonLines("router").format(logging.makeLogRecord(fields | {"levelname": "ERROR"}))
    assert all(word in line for word in ("ValueError", "test_decisions:", '"request_id": "r1"'))
    assert "Jansen" not in line
