"""A step stores what changed in a case's data, and its history still reads whole."""

import random

import pytest
from msgspec.structs import replace

from marina.core.commands import CompleteItem, Launch, Migrate, SaveDraft, StartItem, SuspendItem
from marina.core.events import CaseStarted, ItemChanged
from marina.core.items import Status
from marina.store.steps import read_history, read_history_page, steps_that_fit
from marina_router.services.cases import IdempotentRequest
from testbed.models import model, net, task
from tests.engine.driving import TenantDriver
from tests.kernel.driver import document

EDITING = model(
    net(
        "Text",
        "start > Edit > Edit, end",
        task("Edit", reads="text", writes="text", when={"Edit": "/Text/text != 'done'"}),
        inputs={"text": "string"},
    )
)
MB = 1_000_000


def prose(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex()


@pytest.fixture
async def driver(any_fleet):
    return await TenantDriver.open(any_fleet, document=EDITING)


async def edit(driver, number, text, once=None):
    return await driver.run(number, CompleteItem(":Edit", document(text=text), start=True), once)


async def history_bytes(driver):
    (steps,), (texts,) = (
        (await driver.sql("SELECT sum(length(events) + length(reply)) FROM steps"))[0],
        (await driver.sql("SELECT sum(length(body)) FROM texts"))[0],
    )
    return steps + texts


async def test_small_changes_to_large_data_store_little_and_read_back_whole(driver):
    chance, versions = random.Random(1), [prose(MB)]
    number = await driver.launch(Launch(document(text=versions[0])))
    for round in range(10):
        at = chance.randrange(MB)
        versions.append(f"{versions[-1][:at]}één €{round}{versions[-1][at + round :]}")
        await edit(driver, number, versions[-1])
        if round == 4:
            await driver.fleet.restart()
    assert await history_bytes(driver) < 1.6 * MB

    read = driver.fleet.database.read
    events = [one.event for one in (await read(read_history, driver.id, number))[0]]
    assert [e.data for e in events if type(e) is CaseStarted] == [
        f"<Text><text>{versions[0]}</text></Text>"
    ]
    done = [e for e in events if type(e) is ItemChanged and e.item.status is Status.COMPLETE]
    documents = [f"<Edit><text>{text}</text></Edit>" for text in versions]
    assert [e.item.data for e in done] == documents[:-1]
    assert [e.output for e in done] == documents[1:]
    # A reader is told what steps take once read, not what they take in the database.
    assert await read(steps_that_fit, driver.id, number, 0, 100, 5 * MB) == 2


async def test_pages_add_up_to_the_history_of_small_large_and_moved_cases(driver):
    small, large, moved = [await driver.launch(Launch(document(text="a"))) for _ in range(3)]
    later = await driver.fleet.upload(driver.name, EDITING.replace(">0.1<", ">0.2<"))
    await driver.run(moved, Migrate(later.id))
    read = driver.fleet.database.read
    for number, size, pages in ((small, 10, 2), (large, 50_000, 4), (moved, 10, 2)):
        for seed in range(3):
            await edit(driver, number, prose(size, seed))
        found, start = [], 0
        while start or not found:
            page, start = await read(read_history_page, driver.id, number, start, 3, 60_000)
            found.append(page)
        assert len(found) == pages
        whole, _ = await read(read_history, driver.id, number)
        assert [one for page in found for one in page] == whole
    assert found[0][0].specification_id == driver.specification.id


async def test_a_repeated_request_gets_its_large_reply_again(driver):
    number = await driver.launch(Launch(document(text=prose(50_000))))
    started = await driver.run(number, StartItem(":Edit"), IdempotentRequest("start"))
    draft = SaveDraft(started.items[0].id, prose(50_000, seed=2))
    saved = await driver.run(number, draft, IdempotentRequest("save"))
    assert await driver.run(number, StartItem(":Edit"), IdempotentRequest("start")) == started
    assert await driver.run(number, draft, IdempotentRequest("save")) == saved


async def test_a_text_that_looks_like_a_reference_stays_text(driver):
    number = await driver.launch(Launch(document(text=prose(50_000))))
    (item,) = (await driver.run(number, StartItem(":Edit"))).items
    await driver.run(number, SaveDraft(item.id, "\0abcd"))
    await driver.run(number, SuspendItem(item.id))
    history, _ = await driver.fleet.database.read(read_history, driver.id, number)
    assert history[-1].event.item == replace(item, status=Status.SUSPENDED, draft="\0abcd")
