"""Chained, nested and synchronised cases, on two engines."""

import asyncio

import httpx
import pytest

from marina.core import commands
from marina.store.destinations import RELATED_CASES
from marina_router.delivery.dispatcher import Undelivered, event_senders
from marina_router.services.codelets import EVENT_SENDERS
from tests.automation.workers import Office
from tests.browser import assert_usable, browsing
from tests.fleet import eventually
from tests.kernel.driver import listed
from tests.models import instances, list_type, model, net, task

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


async def children(office, count=1):
    async def launched():
        await asyncio.sleep(0.02)
        found = await office.cases_of("Child")
        return len(found) >= count and found

    return await eventually(launched)


async def related(office, number):
    headers = {"Authorization": f"Bearer {office.tenant.api_key}"}
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        url = f"{office.fleet.url}/api/v1/cases/{number}/related"
        found = (await client.get(url, headers=headers)).json()["items"]
    return [(one["relation"], int(one["case"]["id"])) for one in found]


def deliver_everything_twice(office):
    """As when a router dies after it has acted, and before the engine hears of it."""
    seen, repeated = set(), set()

    async def forgetful(tenant, delivery, spec, history_event):
        await EVENT_SENDERS[RELATED_CASES](tenant, delivery, spec, history_event)
        key = (delivery.number, history_event.sequence)
        if tenant.id != office.tenant.id:
            return
        if key not in seen:
            seen.add(key)
            raise Undelivered("the acknowledgement is lost")
        repeated.add(key)

    event_senders(office.fleet.router)[RELATED_CASES] = forgetful
    return lambda: seen and seen == repeated


async def test_a_chained_case_is_launched_once_and_goes_its_own_way(any_office):
    office = any_office
    all_repeated = deliver_everything_twice(office)
    await office.upload(CHILD, parent("Chain"))
    number = await office.launch()
    child = int((await office.result(number))["case"])
    await eventually(all_repeated)
    assert await office.cases_of("Child") == [child]
    assert "<n>6</n>" in (await office.state(child, "running")).data
    assert await related(office, number) == [("chained", child)]
    assert await related(office, child) == [("chained-from", number)]


async def test_a_nested_case_hands_up_its_output_across_a_restart(any_office):
    office = any_office
    await office.upload(CHILD, parent("Nest", "answer"))
    number = await office.launch()
    (child,) = await children(office)
    await office.fleet.restart()
    all_repeated = deliver_everything_twice(office)
    await office.complete(child, "Work", answer=42)
    assert (await office.result(number))["answer"] == "42"
    await eventually(all_repeated)
    assert await office.cases_of("Child") == [child]


async def test_cancelling_reaches_the_child_and_the_grandchild(office):
    top = parent("Nest", specification="Middle")
    middle = model(
        net(
            "Middle",
            "start > Call > end",
            task("Call", codelet="Nest", reads="n", attributes={"specification": "Child"}),
            inputs={"n": "long"},
        )
    )
    await office.upload(CHILD, middle, top)
    number = await office.launch()
    (grandchild,) = await children(office)
    await office.do(number, commands.CancelCase())
    await office.state(grandchild, "cancelled")


async def test_a_cancelled_child_is_an_incident_whose_retry_launches_another(office):
    await office.upload(CHILD, parent("Nest", "answer"))
    number = await office.launch()
    (first,) = await children(office)
    await office.do(first, commands.CancelCase())
    incident = await office.incident(number)
    assert f"case {first} was cancelled" in incident.message
    await office.do(number, commands.RetryIncident(incident.serial))
    _, second = await children(office, 2)
    await office.complete(second, "Work", answer=1)
    assert (await office.result(number))["answer"] == "1"


async def test_a_child_that_takes_too_long_is_cancelled(office):
    await office.upload(CHILD, parent("Nest", "answer", timeout="0.2"))
    assert "within 0.2 s" in (await office.incident(await office.launch())).message
    await office.state((await children(office))[0], "cancelled")


async def test_a_missing_specification_is_a_clear_incident_until_it_is_loaded(office):
    await office.upload(parent("Chain"))
    async with Office.opened(office.fleet) as neighbour:
        await neighbour.upload(CHILD)
    number = await office.launch()
    incident = await office.incident(number)
    assert "No specification Child is loaded" in incident.message
    await office.upload(CHILD)
    await office.do(number, commands.RetryIncident(incident.serial))
    assert [int((await office.result(number))["case"])] == await office.cases_of("Child")


async def test_a_runaway_chain_is_stopped_with_a_clear_incident(office):
    again = task("Again", codelet="Chain", attributes={"specification": "Child", "depth": "5"})
    await office.upload(model(net("Child", "start > Again > end", again)))
    first = await office.launch("Child")
    last = (await children(office, 6))[-1]
    assert f"Case {first} has already led to a chain of 5" in (await office.incident(last)).message
    assert len(await office.cases_of("Child")) == 6


async def test_a_chain_with_a_queue_holds_back_its_producer(any_office):
    office = any_office
    attributes = {"specification": "Child", "queue": "2"}
    each = instances("items", item="n", type="long")
    feed = task("Feed", codelet="Chain", instances=each, attributes=attributes)
    root = net("Net", "start > Feed > end", feed, inputs={"items": "List"})
    await office.upload(CHILD, model(root, schema=list_type()))
    number = await office.launch(items=listed(1, 2, 3, 4))
    for done in range(4):
        launched = await children(office, min(4, done + 2))
        assert len(launched) <= done + 2
        await office.complete(launched[done], "Work", answer=0)
    await office.result(number)


async def test_cases_with_the_same_key_meet_once_and_exchange_data(any_office):
    office = any_office
    all_repeated = deliver_everything_twice(office)
    await office.upload(meeting())
    deals = [("a", 1), ("b", 2), ("c", 3), ("b", 4), ("a", 5)]
    numbers = await asyncio.gather(*(office.launch(key=key, offer=offer) for key, offer in deals))
    lonely = numbers.pop(2)
    assert [(await office.result(number))["offer"] for number in numbers] == ["5", "4", "2", "1"]
    await eventually(all_repeated)
    assert (await office.view(lonely)).state == "running"
    assert await related(office, numbers[0]) == [("met", numbers[3])]


async def test_nobody_meets_another_tenant_or_a_case_that_has_left(office):
    all_repeated = deliver_everything_twice(office)
    neighbour = Office(office.fleet, await office.fleet.add_tenant("neighbour"))
    await neighbour.upload(meeting())
    await office.upload(meeting(timeout="0.5"))
    await neighbour.launch(key="a", offer=1)
    first = await office.result(await office.launch(key="a", offer=2))
    second = await office.result(await office.launch(key="a", offer=3))
    assert [(one["met"], one["offer"]) for one in (first, second)] == [
        ("false", "2"),
        ("false", "3"),
    ]
    await eventually(all_repeated)


async def test_a_cancelled_case_leaves_its_meeting_point(office):
    seen = []

    async def noting(tenant, delivery, spec, history_event):
        await EVENT_SENDERS[RELATED_CASES](tenant, delivery, spec, history_event)
        seen.extend([history_event] * (tenant.id == office.tenant.id))

    event_senders(office.fleet.router)[RELATED_CASES] = noting
    await office.upload(meeting())
    await office.do(await office.launch(key="a", offer=1), commands.CancelCase())
    await eventually(lambda: len(seen) == 2)
    numbers = [await office.launch(key="a", offer=offer) for offer in (2, 3)]
    assert [(await office.result(number))["offer"] for number in numbers] == ["3", "2"]


async def test_a_timeout_that_the_task_cannot_tell_is_an_incident(office):
    await office.upload(meeting("offer", timeout="0.05", parties="3"))
    number = await office.launch(key="a", offer=1)
    assert 'did not come to "Deal"' in (await office.incident(number)).message


async def test_the_case_page_links_parent_and_child(office):
    await office.upload(CHILD, parent("Nest", "answer"))
    number = await office.launch()
    (child,) = await children(office)
    portal = f"{office.fleet.url}/portal/{office.name}"
    async with browsing() as browser:
        page = await browser.visitor()
        await page.goto(f"{portal}/cases/{number}")
        await page.get_by_label("User name").fill("admin")
        await page.get_by_label("Password").fill(office.tenant.yawl_password)
        await page.get_by_role("button", name="Log in").click()
        for relation, other in (("Nested", child), ("Parent", number)):
            await page.get_by_role("row", name=relation).get_by_role("link").click()
            await page.wait_for_url(f"{portal}/cases/{other}")
        await assert_usable(page)


@pytest.mark.parametrize(
    ("given", "outcome"),
    [("string=", "0.10"), ("string=0.1", "0.1"), ("decimal=0.10", "0.10"), ("double=0.1", "")],
)
async def test_a_child_is_of_the_version_that_is_meant(office, given, outcome):
    for version in ("0.10", "0.9", "0.1"):
        locals_ = {"version": f"string={version}"}
        await office.upload(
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
    await office.upload(model(net("Net", "start > Call > end", call, locals=variables)))
    number = await office.launch()
    if outcome:
        child = await office.view(int((await office.result(number))["case"]))
        assert f"<version>{outcome}</version>" in child.data
    else:
        assert "could also mean 0.10" in (await office.incident(number)).message
