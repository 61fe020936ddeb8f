import asyncio
import random

import pytest

from marina.store.destinations import remove_destination
from marina_engine import mailbox
from marina_router.delivery.dispatcher import Undelivered, event_senders
from marina_router.outbound import Unreachable
from testbed.fleet import eventually
from tests.engine.driving import Recipient
from tests.engine.test_failures import all_delivered

ROUND = ["ItemEnabled", "ItemChanged", "ItemChanged", "ItemChanged"]


@pytest.fixture
async def recipient(driver, monkeypatch):
    monkeypatch.setattr(mailbox, "_LAST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr("marina_engine.outbox._SETTLE_SECONDS", 0.02)
    recipient = Recipient(driver.fleet)
    recipient.id = await driver.subscribe()
    return recipient


def assert_heard_whole_and_in_order(recipient, number, rounds):
    heard = recipient.first_deliveries(number)
    assert heard == sorted(heard)
    assert [name for _, name in heard] == ["CaseStarted", *ROUND * rounds, "CaseCompleted"]


async def run_case(driver, rounds):
    number = await driver.launch()
    for n in range(rounds - 2, -2, -1):
        await driver.count_to(number, n)
    return number


async def test_events_arrive_once_and_in_order_when_nothing_fails(driver, recipient):
    numbers = await asyncio.gather(*(run_case(driver, 3) for _ in range(10)))
    await eventually(lambda: all_delivered(driver))
    assert len(recipient.heard) == len(set(recipient.heard))
    for number in numbers:
        assert_heard_whole_and_in_order(recipient, number, 3)


@pytest.mark.parametrize("seed", range(2))
async def test_nothing_is_lost_when_deliveries_fail_and_memory_is_short(
    driver, recipient, monkeypatch, seed
):
    for name, size in ("_MAX_QUEUES", 4), ("_EVENTS_PER_DELIVERY", 3), ("_STEPS_PER_READ", 2):
        monkeypatch.setattr(mailbox, name, size)
    chance = random.Random(seed)
    recipient.refuses = lambda delivery: chance.random() < 0.1
    numbers = await asyncio.gather(*(run_case(driver, 4) for _ in range(16)))
    await eventually(lambda: all_delivered(driver))
    for number in numbers:
        assert_heard_whole_and_in_order(recipient, number, 4)


async def test_what_a_service_missed_while_down_arrives_after_a_restart(driver, recipient):
    recipient.refuses, recipient.error = (lambda delivery: True), Unreachable("down")
    ended, going_on = await run_case(driver, 2), await driver.launch()
    await driver.fleet.stop()
    for engine_id in (1, 2):
        await driver.fleet.start_engine(engine_id)
    await driver.fleet.start_router({"service": recipient})
    await driver.count_to(going_on, -1)
    recipient.refuses = lambda delivery: False
    await eventually(lambda: all_delivered(driver))
    assert_heard_whole_and_in_order(recipient, ended, 2)
    assert_heard_whole_and_in_order(recipient, going_on, 1)


async def test_a_case_that_its_service_rejects_holds_up_no_other(driver, recipient):
    recipient.refuses = lambda delivery: delivery.number == 1
    numbers = [await run_case(driver, 1) for _ in range(5)]
    await eventually(lambda: all(len(recipient.first_deliveries(n)) == 6 for n in numbers[1:]))
    assert recipient.first_deliveries(1) == []
    failing = [
        one for engine in driver.fleet.engines.values() for one in engine.epoch.outbox.failing()
    ]
    assert [(one.destination_id, one.error) for one in failing] == [(recipient.id, "HTTP 500")]


async def test_an_overloaded_service_gets_one_delivery_at_a_time_from_each_engine(
    driver, recipient
):
    under_way, counts = set(), []

    async def overloaded(tenant, delivery, *_):
        under_way.add(delivery.number)
        counts.append(len(under_way))
        await asyncio.sleep(0.01)
        under_way.remove(delivery.number)
        raise Undelivered("HTTP 429", overloaded=True)

    event_senders(driver.fleet.router)["service"] = overloaded
    await asyncio.gather(*(driver.launch() for _ in range(12)))
    launched = len(counts)
    await eventually(lambda: len(counts) > launched + 40)
    assert max(counts[-20:]) <= len(driver.fleet.engines)


async def test_a_service_that_is_removed_is_owed_nothing(driver, recipient):
    recipient.refuses = lambda delivery: True
    await run_case(driver, 1)
    assert not await all_delivered(driver)
    await (await driver.tenant()).change(remove_destination, recipient.id)
    await eventually(lambda: all_delivered(driver))


async def test_a_failure_stays_reported_while_its_case_is_tried_again(driver, recipient):
    attempts, answer = [], asyncio.Event()

    async def failing(tenant, delivery, *rest):
        if delivery.number != 1:
            return await recipient(tenant, delivery, *rest)
        attempts.append(delivery)
        if len(attempts) > 1:
            await answer.wait()
        raise Undelivered("HTTP 500")

    event_senders(driver.fleet.router)["service"] = failing
    await driver.launch()
    await eventually(lambda: len(attempts) > 1)
    outboxes = [engine.epoch.outbox for engine in driver.fleet.engines.values()]
    (box,) = [one for outbox in outboxes for one in outbox._mailboxes.values() if one.failure]
    try:
        while (number := await driver.launch()) not in box.queues:
            pass  # until a case shares its engine
        await eventually(lambda: number not in box.queues)
        assert [one.error for outbox in outboxes for one in outbox.failing()] == ["HTTP 500"]
    finally:
        answer.set()
