import asyncio

import pytest

from marina.core.commands import CancelCase
from marina.core.refusals import Cause, Refusal
from marina.protocol.link import SECRET_PURPOSE, Link, LinkLost
from marina.protocol.messages import Apply, ListCases, MoveCases, Page
from marina.store.cases import is_engine_empty
from marina.store.fleet import State, set_engine_state
from marina.store.tenants import Quotas
from marina_engine.engine import Engine
from testbed.databases import PostgresqlServer
from testbed.fleet import Fleet, eventually
from tests.engine.driving import Recipient, TenantDriver


async def steps_of(driver, number):
    return (await driver.sql(f"SELECT count(*) FROM steps WHERE number = {number}"))[0][0]


@pytest.mark.parametrize("reaches_the_database", [True, False])
async def test_a_commit_with_an_unknown_outcome_takes_effect_once(driver, reaches_the_database):
    number = await driver.launch()
    engine = driver.fleet.engines[(await driver.place(number)).engine_id]
    epoch = engine.epoch
    channel = epoch.context.committer._channel
    commit = channel.commit

    async def commit_and_time_out(batch):
        if reaches_the_database:
            await commit(batch)
        raise TimeoutError

    channel.commit = commit_and_time_out
    await driver.count_to(number, 1)
    assert engine.epoch is not epoch
    assert await steps_of(driver, number) == 2


async def test_a_replaced_engine_commits_nothing_and_stops(driver):
    number = await driver.launch()
    engine_id = (await driver.place(number)).engine_id
    await driver.sql(f"UPDATE engines SET epoch = epoch + 1, holder = '' WHERE id = {engine_id}")

    counting = asyncio.create_task(driver.count_to(number, 1))
    await driver.fleet._running[engine_id]
    assert not counting.done()
    assert await steps_of(driver, number) == 1
    await driver.fleet.start_engine(engine_id)
    await counting
    assert await steps_of(driver, number) == 2


async def test_a_successor_serves_only_when_the_lease_before_has_run_out(fleet):
    old = fleet.engines[1]
    context = old.epoch.context
    successor = Engine(old.settings)
    running = asyncio.create_task(successor.run())
    await successor.serving.wait()
    assert not context.holds_lease()
    running.cancel()
    await asyncio.wait([running])


async def test_calls_are_held_through_a_database_restart():
    with PostgresqlServer() as server:
        async with Fleet(server.new_database()) as fleet:
            driver = await TenantDriver.open(fleet)
            number = await driver.launch()
            await asyncio.to_thread(server.stop)
            calls = asyncio.gather(driver.count_to(number, 4), driver.launch())
            await asyncio.to_thread(server.start)
            _, second = await calls
            assert "<n>4</n>" in (await driver.view(number)).data
            assert (await driver.view(second)).state == "running"


async def test_cases_move_under_load_with_their_undelivered_events(driver):
    fleet = driver.fleet
    recipient = Recipient(fleet)
    await driver.subscribe()
    recipient.refuses = lambda delivery: delivery.number % 2
    numbers = await asyncio.gather(*(driver.launch() for _ in range(20)))
    await asyncio.gather(*(driver.count_to(number, -1) for number in numbers[:6]))
    await fleet.database.write(set_engine_state, 1, State.DRAINING)

    async def work(number):
        for n in range(5):
            await driver.count_to(number, n)

    async def drain():
        while not await fleet.database.read(is_engine_empty, 1):
            await fleet.router.engines.call(1, MoveCases(2, limit=3))

    await asyncio.gather(drain(), *map(work, numbers[6:]))
    await fleet.stop_engine(1)
    await asyncio.gather(*(driver.count_to(number, -1) for number in numbers[6:]))
    recipient.refuses = lambda delivery: False
    await eventually(lambda: all_delivered(driver))
    for number in numbers:
        heard = recipient.first_deliveries(number)
        assert heard == sorted(heard)
        rounds = 1 if number in numbers[:6] else 6
        assert [name for _, name in heard].count("ItemEnabled") == rounds
        assert (await driver.view(number)).state == "completed"


async def all_delivered(driver):
    return not await driver.sql("SELECT * FROM outbox")


async def test_an_engine_answers_only_those_who_know_the_key(fleet):
    address = fleet.router.engines.records[1].address
    secret = fleet.vault.derive(SECRET_PURPOSE)
    friend = await Link.open(address, secret, print)
    stranger = await Link.open(address, bytes(len(secret)), print)
    assert await friend.call(ListCases(1)) == Page([], 0)
    with pytest.raises(LinkLost):
        await stranger.call(ListCases(1))
    friend.close()


async def test_a_launch_that_may_yet_be_admitted_is_not_refused_for_the_quota(fleet):
    driver = await TenantDriver.open(fleet, quotas=Quotas(open_cases=1))
    first, late = await driver.launch(), []

    def freeze_on_a_launch(epoch):
        handle = epoch.handle

        def handle_late(link, call_id, message):
            if late or type(message) is not Apply:
                return handle(link, call_id, message)
            late.append(lambda: handle(link, call_id, message))
            link.close()

        epoch.handle = handle_late

    for engine in fleet.engines.values():
        freeze_on_a_launch(engine.epoch)
    with pytest.raises(Refusal) as refusal:
        await driver.launch()
    await driver.run(first, CancelCase())
    late[0]()
    await eventually(lambda: driver.place(first + 1))
    assert refusal.value.cause is Cause.UNAVAILABLE
