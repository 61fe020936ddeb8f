"""Chained, nested and synchronised cases, on two engines."""

import asyncio

import httpx
import pytest

from marina.core import commands
from marina.store.destinations import RELATED_CASES
from marina_router.delivery.dispatcher import Undelivered, event_senders
from marina_router.services.codelets import EVENT_SENDERS
from testbed.fleet import eventually
from testbed.models import instances, list_type, model, net, task
from tests.automation.workers import AutomationDriver
from tests.browser import assert_usable, browsing
from tests.kernel.driver import listed

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHILD = model(
    net(
        "Child",
        "start > Work > end",
        task("Work", reads="n", writes="answer"),
        inputs={"n": "long"},
        outputs={"answer": "long"},
    )
)
VARIABLES = {"n": "long=6", "answer": "long=0", "case": "string"}


def parent(codelet, writes="case", **attributes):
    attributes = {"specification": "Child", **attributes}
    call = task("Call", codelet=codelet, reads="n", writes=writes, attributes=attributes)
    return model(net("Net", "start > Call > end", call, locals=VARIABLES))


def meeting(writes="offer met", **attributes):
    attributes = {"point": "Deal", **attributes}
    meet = task("Meet", codelet="Meet", reads="key offer", writes=writes, attributes=attributes)
    inputs = {"key": "string", "offer": "long"}
    return model(net("Net", "start > Meet > end", meet, inputs=inputs, locals={"met": "boolean"}))


async def children(driver, count=1):
    async def launched():
        await asyncio.sleep(0.02)
        found = await driver.cases_of("Child")
        return len(found) >= count and found

    return await eventually(launched)


async def related(driver, number):
    headers = {"Authorization": f"Bearer {driver.tenant.api_key}"}
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        url = f"{driver.fleet.url}/api/v1/cases/{number}/related"
        found = (await client.get(url, headers=headers)).json()["items"]
    return [(one["relation"], int(one["case"]["id"])) for one in found]


def deliver_everything_twice(driver):
    """As when a router dies after it has acted, and before the engine hears of it."""
    seen, repeated = set(), set()

    async def forgetful(tenant, delivery, spec, history_event):
        await EVENT_SENDERS[RELATED_CASES](tenant, delivery, spec, history_event)
        key = (delivery.number, history_event.sequence)
        if tenant.id != driver.tenant.id:
            return
        if key not in seen:
            seen.add(key)
            raise Undelivered("the acknowledgement is lost")
        repeated.add(key)

    event_senders(driver.fleet.router)[RELATED_CASES] = forgetful
    return lambda: seen and seen == repeated


async def test_a_chained_case_is_launched_once_and_goes_its_own_way(any_office):
    driver = any_office
    all_repeated = deliver_everything_twice(driver)
    await driver.upload(CHILD, parent("Chain"))
    number = await driver.launch()
    child = int((await driver.result(number))["case"])
    await eventually(all_repeated)
    assert await driver.cases_of("Child") == [child]
    assert "<n>6</n>" in (await driver.state(child, "running")).data
    assert await related(driver, number) == [("chained", child)]
    assert await related(driver, child) == [("chained-from", number)]


async def test_a_nested_case_hands_up_its_output_across_a_restart(any_office):
    driver = any_office
    await driver.upload(CHILD, parent("Nest", "answer"))
    number = await driver.launch()
    (child,) = await children(driver)
    await driver.fleet.restart()
    all_repeated = deliver_everything_twice(driver)
    await driver.complete(child, "Work", answer=42)
    assert (await driver.result(number))["answer"] == "42"
    await eventually(all_repeated)
    assert await driver.cases_of("Child") == [child]


async def test_cancelling_reaches_the_child_and_the_grandchild(driver):
    top = parent("Nest", specification="Middle")
    middle = model(
        net(
            "Middle",
            "start > Call > end",
            task("Call", codelet="Nest", reads="n", attributes={"specification": "Child"}),
            inputs={"n": "long"},
        )
    )
    await driver.upload(CHILD, middle, top)
    number = await driver.launch()
    (grandchild,) = await children(driver)
    await driver.do(number, commands.CancelCase())
    await driver.state(grandchild, "cancelled")


async def test_a_cancelled_child_is_an_incident_whose_retry_launches_another(driver):
    await driver.upload(CHILD, parent("Nest", "answer"))
    number = await driver.launch()
    (first,) = await children(driver)
    await driver.do(first, commands.CancelCase())
    incident = await driver.incident(number)
    assert f"case {first} was cancelled" in incident.message
    await driver.do(number, commands.RetryIncident(incident.serial))
    _, second = await children(driver, 2)
    await driver.complete(second, "Work", answer=1)
    assert (await driver.result(number))["answer"] == "1"


async def test_a_child_that_takes_too_long_is_cancelled(driver):
    await driver.upload(CHILD, parent("Nest", "answer", timeout="0.2"))
    assert "within 0.2 s" in (await driver.incident(await driver.launch())).message
    await driver.state((await children(driver))[0], "cancelled")


async def test_a_missing_specification_is_a_clear_incident_until_it_is_loaded(driver):
    await driver.upload(parent("Chain"))
    async with AutomationDriver.opened(driver.fleet) as neighbour:
        await neighbour.upload(CHILD)
    number = await driver.launch()
    incident = await driver.incident(number)
    assert "No specification Child is loaded" in incident.message
    await driver.upload(CHILD)
    await driver.do(number, commands.RetryIncident(incident.serial))
    assert [int((await driver.result(number))["case"])] == await driver.cases_of("Child")


async def test_a_runaway_chain_is_stopped_with_a_clear_incident(driver):
    again = task("Again", codelet="Chain", attributes={"specification": "Child", "depth": "5"})
    await driver.upload(model(net("Child", "start > Again > end", again)))
    first = await driver.launch("Child")
    last = (await children(driver, 6))[-1]
    assert f"Case {first} has already led to a chain of 5" in (await driver.incident(last)).message
    assert len(await driver.cases_of("Child")) == 6


async def test_a_chain_with_a_queue_holds_back_its_producer(any_office):
    driver = any_office
    attributes = {"specification": "Child", "queue": "2"}
    each = instances("items", item="n", type="long")
    feed = task("Feed", codelet="Chain", instances=each, attributes=attributes)
    root = net("Net", "start > Feed > end", feed, inputs={"items": "List"})
    await driver.upload(CHILD, model(root, schema=list_type()))
    number = await driver.launch(items=listed(1, 2, 3, 4))
    for done in range(4):
        launched = await children(driver, min(4, done + 2))
        assert len(launched) <= done + 2
        await driver.complete(launched[done], "Work", answer=0)
    await driver.result(number)


async def test_cases_with_the_same_key_meet_once_and_exchange_data(any_office):
    driver = any_office
    all_repeated = deliver_everything_twice(driver)
    await driver.upload(meeting())
    deals = [("a", 1), ("b", 2), ("c", 3), ("b", 4), ("a", 5)]
    numbers = await asyncio.gather(*(driver.launch(key=key, offer=offer) for key, offer in deals))
    lonely = numbers.pop(2)
    assert [(await driver.result(number))["offer"] for number in numbers] == ["5", "4", "2", "1"]
    await eventually(all_repeated)
    assert (await driver.view(lonely)).state == "running"
    assert await related(driver, numbers[0]) == [("met", numbers[3])]


async def test_nobody_meets_another_tenant_or_a_case_that_has_left(driver):
    all_repeated = deliver_everything_twice(driver)
    neighbour = AutomationDriver(driver.fleet, await driver.fleet.add_tenant("neighbour"))
    await neighbour.upload(meeting())
    await driver.upload(meeting(timeout="0.5"))
    await neighbour.launch(key="a", offer=1)
    first = await driver.result(await driver.launch(key="a", offer=2))
    second = await driver.result(await driver.launch(key="a", offer=3))
    assert [(one["met"], one["offer"]) for one in (first, second)] == [
        ("false", "2"),
        ("false", "3"),
    ]
    await eventually(all_repeated)


async def test_a_cancelled_case_leaves_its_meeting_point(driver):
    seen = []

    async def noting(tenant, delivery, spec, history_event):
        await EVENT_SENDERS[RELATED_CASES](tenant, delivery, spec, history_event)
        seen.extend([history_event] * (tenant.id == driver.tenant.id))

    event_senders(driver.fleet.router)[RELATED_CASES] = noting
    await driver.upload(meeting())
    await driver.do(await driver.launch(key="a", offer=1), commands.CancelCase())
    await eventually(lambda: len(seen) == 2)
    numbers = [await driver.launch(key="a", offer=offer) for offer in (2, 3)]
    assert [(await driver.result(number))["offer"] for number in numbers] == ["3", "2"]


async def test_a_timeout_that_the_task_cannot_tell_is_an_incident(driver):
    await driver.upload(meeting("offer", timeout="0.05", parties="3"))
    number = await driver.launch(key="a", offer=1)
    assert 'did not come to "Deal"' in (await driver.incident(number)).message


async def test_the_case_page_links_parent_and_child(driver):
    await driver.upload(CHILD, parent("Nest", "answer"))
    number = await driver.launch()
    (child,) = await children(driver)
    portal = f"{driver.fleet.url}/portal/{driver.name}"
    async with browsing() as browser:
        page = await browser.visitor()
        await page.goto(f"{portal}/cases/{number}")
        await page.get_by_label("User name").fill("admin")
        await page.get_by_label("Password").fill(driver.tenant.yawl_password)
        await page.get_by_role("button", name="Log in").click()
        for relation, other in (("Nested", child), ("Parent", number)):
            await page.get_by_role("row", name=relation).get_by_role("link").click()
            await page.wait_for_url(f"{portal}/cases/{other}")
        await assert_usable(page)


@pytest.mark.parametrize(
    ("given", "outcome"),
    [("string=", "0.10"), ("string=0.1", "0.1"), ("decimal=0.10", "0.10"), ("double=0.1", "")],
)
async def test_a_child_is_of_the_version_that_is_meant(driver, given, outcome):
    for version in ("0.10", "0.9", "0.1"):
        locals_ = {"version": f"string={version}"}
        await driver.upload(
            model(net("Child", "start > Work > end", locals=locals_), version=version)
        )
    call = task(
        "Call",
        codelet="Chain",
        reads="version",
        writes="case",
        attributes={"specification": "Child"},
    )
    variables = {"version": given, "case": "string"}
    await driver.upload(model(net("Net", "start > Call > end", call, locals=variables)))
    number = await driver.launch()
    if outcome:
        child = await driver.view(int((await driver.result(number))["case"]))
        assert f"<version>{outcome}</version>" in child.data
    else:
        assert "could also mean 0.10" in (await driver.incident(number)).message
