"""History says what happened and no more: in the portal, in JSON, in XES and on Interface E."""

import json

import pytest
from lxml import etree
from sqlalchemy import update
from starlette.requests import Request
from starlette.responses import Response

from marina.analysis.configuring.variants import configure
from marina.core import commands
from marina.store.tables import steps
from marina_engine.automation.dispatcher import automation
from marina_router.services import people, person_removal
from testbed.fleet import Fleet, eventually, serving
from testbed.models import model, net, offer, task, timer
from testbed.town import API, PortalTenant
from tests.automation.workers import ThreadWorkers

pytestmark = pytest.mark.asyncio(loop_scope="module")

HIDDEN = (
    '<configuration><join><port value="hidden"><flowSource id="A"/></port></join></configuration>'
)


def in_a_row(*tasks):
    flows = " > ".join(("start", *(one.id for one in tasks), "end"))
    return model(net("Net", flows, *tasks, locals={"cost": "long=48000"}))


async def timeline(town, number):
    admin = await town.admin()
    await admin.get(f"/cases/{number}/timeline")
    return [" ".join(line.text_content().split()) for line in admin.page.xpath("//ol/li/div")]


async def drawn(town, number):
    """The state of each task that has one."""
    admin = await town.admin()
    await admin.get(f"/cases/{number}")
    marked = admin.page.xpath("//*[@id='drawing']//*[@data-task][@data-state]")
    return {one.get("data-task"): one.get("data-state") for one in marked}


async def history(town, number, kind):
    events = (await town.api("GET", f"/cases/{number}/history")).json()["items"]
    return [event for event in events if event["type"] == kind]


async def xes(town, number):
    trace = etree.fromstring((await town.api("GET", f"/cases/{number}/xes")).content).find("trace")
    return [{one.get("key"): one.get("value") for one in event} for event in trace.iter("event")]


async def process_log(town, number):
    return etree.fromstring(await town.yawl("logGateway", "getCompleteCaseLog", caseid=number))


async def replace_clerk(town):
    tenant = await town.tenant()
    leaver = (await people.organisation_of(tenant)).by_login["clerk1"]
    await person_removal.remove_person(tenant, leaver, API)
    return await town.hire("clerk1", "Clerk", name="Newcomer")


@pytest.mark.parametrize("stored_by_0_1_0", [False, True])
async def test_work_stays_with_a_removed_person_when_their_user_name_is_reused(
    town, stored_by_0_1_0
):
    first = task("A", resourcing=offer(participants=["clerk1"]))
    await town.upload(in_a_row(first, task("B", resourcing=offer("Clerk"))))
    leaver = await town.hire("clerk1", "Clerk", name="Leaver")
    number = await town.launch()
    await leaver.do((await leaver.offered())[0])
    assert "A was completed · Leaver" in await timeline(town, number)
    if stored_by_0_1_0:
        await town.fleet.database.write(lambda db: db.execute(update(steps).values(person="")))
    newcomer = await replace_clerk(town)
    await newcomer.do((await newcomer.offered())[0])

    lines = await timeline(town, number)
    assert {"A was completed · clerk1 (removed)", "B was completed · Newcomer"} <= {*lines}
    assert not [line for line in lines if line.startswith("A ") and "Newcomer" in line]
    one, two = [event for event in await history(town, number, "item.changed") if "output" in event]
    former = f"clerk1 (removed, {one['person'][:6]})"
    assert (one["actor"], one["item"]["started_by"], two["actor"]) == (former, former, "clerk1")
    assert one["person"] != two["person"]
    done = [
        event for event in await xes(town, number) if event["lifecycle:transition"] == "complete"
    ]
    assert [event["org:resource"] for event in done] == [former, "clerk1"]
    log = await process_log(town, number)
    named = log.xpath("//taskinstance/event[descriptor='Complete']/service/name/text()")
    assert named == [former, "clerk1"]


async def test_a_key_with_a_persons_user_name_is_not_that_person(town):
    await town.upload(in_a_row(task("A")))
    await town.enrol(API.name, name="Namesake")
    assert (await timeline(town, await town.launch()))[0] == f"The case was launched · {API.name}"


@pytest.mark.parametrize(
    ("rule", "offered"),
    [
        (offer("Clerk", constraints={"SeparationOfDuties": {"familiarTask": "A"}}), 1),
        (offer(familiar="A"), 0),
    ],
)
async def test_rules_do_not_take_a_newcomer_for_the_person_who_had_the_name(town, rule, offered):
    await town.upload(in_a_row(task("A", resourcing=offer("Clerk")), task("B", resourcing=rule)))
    leaver = await town.hire("clerk1", "Clerk")
    await town.launch()
    await leaver.do((await leaver.offered())[0])
    await town.settled()
    assert len(await (await replace_clerk(town)).offered()) == offered
    assert len(await (await town.admin()).unassigned()) == 1 - offered


async def test_a_task_hidden_by_configuration_is_not_shown_as_done(town):
    await town.upload(configure(in_a_row(task("A"), task("Confirm", xml=HIDDEN), task("B")), {}))
    number = await town.launch()
    await town.run(number, commands.CompleteItem(":A", start=True))
    assert await drawn(town, number) == {"A": "done", "Confirm": "skipped", "B": "enabled"}
    assert not [line for line in await timeline(town, number) if "Confirm" in line]
    assert [event["note"] for event in await history(town, number, "task.passed")] == ["empty"]
    assert {event["concept:name"] for event in await xes(town, number)} == {"A", "B"}


@pytest.mark.parametrize(
    ("due", "line", "transition"),
    [
        ("PT0.01S", "A ran out of time before anybody started it", "autoskip"),
        ("P1D", f"A was skipped · {API.name}", "manualskip"),
    ],
)
async def test_an_item_that_nobody_touched_was_neither_started_nor_done(
    town, due, line, transition
):
    heard = []

    async def webhook(scope, receive, send):
        heard.append(json.loads(await Request(scope, receive).body())["data"])
        await Response()(scope, receive, send)

    await town.upload(in_a_row(task("A", timer=timer(due), writes="cost")))
    async with serving(webhook, lifespan="off") as url:
        await town.api("POST", "/webhooks", json={"url": url})
        number = await town.launch()
        if transition == "manualskip":
            await town.run(number, commands.SkipItem(":A"))
        await eventually(lambda: heard and heard[-1]["type"] == "case.completed")

    assert [one for one in await timeline(town, number) if one[0] == "A"] == [
        "A became ready",
        line,
    ]
    assert await drawn(town, number) == {"A": "skipped"}
    changes = await history(town, number, "item.changed")
    assert changes == [event for event in heard if event["type"] == "item.changed"]
    assert "executing" not in [event["item"]["status"] for event in changes]
    assert [event["item"]["started_at"] for event in changes] == [None, None]
    logged = await xes(town, number)
    assert [event["lifecycle:transition"] for event in logged] == ["schedule", transition]
    assert "cost" not in logged[-1]
    assert "Executing" not in (await process_log(town, number)).xpath("//event/descriptor/text()")


async def test_an_item_that_timed_out_in_somebodys_hands_was_started_and_not_done(town):
    await town.upload(in_a_row(task("A", timer=timer("PT0.01S", trigger="OnExecuting"))))
    number = await town.launch()
    await town.run(number, commands.StartItem(":A"))
    await eventually(lambda: history(town, number, "case.completed"))
    assert "A ran out of time before anybody finished it" in await timeline(town, number)
    transitions = [event["lifecycle:transition"] for event in await xes(town, number)]
    assert transitions == ["schedule", "start", "ate_abort"]


async def test_an_automated_task_is_not_credited_to_whoever_did_the_task_before(tmp_path):
    extensions = [automation(ThreadWorkers())]
    async with Fleet(f"sqlite:///{tmp_path}/marina.db", 1, extensions=extensions) as fleet:
        town = await PortalTenant.found(fleet)
        await town.upload(in_a_row(task("A"), task("B", automated=True)))
        number = await town.launch()
        await town.run(number, commands.CompleteItem(":A", start=True))
        logged = await xes(town, number)
        await town.close()
    starts = [event for event in logged if event["lifecycle:transition"] == "start"]
    assert [event["org:resource"] for event in starts] == [API.name, "codelet"]


@pytest.mark.parametrize(
    ("correction", "kind"),
    [
        (commands.UpdateCaseData("<Net><cost>84000</cost></Net>"), "case.data_updated"),
        (commands.UpdateItemData(".1:A", "<A><cost>84000</cost></A>"), "item.data_updated"),
    ],
)
async def test_a_correction_shows_both_values(town, correction, kind):
    await town.upload(in_a_row(task("A", reads="cost")))
    number = await town.launch()
    await town.run(number, commands.StartItem(":A"))
    await town.run(number, correction)
    shown = "".join(await timeline(town, number)).replace(" ", "")
    assert "Costwas48000Costbecame84000" in shown
    [event] = await history(town, number, kind)
    assert (event["previous"], event.get("item", event)["data"]) == (
        {"cost": 48000},
        {"cost": 84000},
    )
    logged = next(one for one in await xes(town, number) if one["concept:name"] == "DataCorrection")
    assert (logged["previous/cost"], logged["cost"]) == ("48000", "84000")
    log = await process_log(town, number)
    first = log.xpath("//event[descriptor='DataCorrection']")[0]
    assert first.xpath(".//value/text()") == ["48000", "84000"]


async def test_a_trace_has_the_reference_of_its_case(town):
    record = await town.upload(in_a_row(task("A")))
    number = await town.launch(reference='Z-2027 "<1>"')
    for log in (
        (await town.api("GET", f"/cases/{number}/xes")).text,
        await town.yawl("logGateway", "getSpecificationXESLog", key=record.id),
    ):
        log = etree.fromstring(log[log.index("<log") : log.index("</log>") + 6])
        assert log.xpath("trace/*[@key='reference']/@value") == ['Z-2027 "<1>"']
