"""Interface X as YAWL's worklet service uses it."""

import asyncio
import socket

import pytest

from marina.core import commands
from marina.core.items import ENGINE, Actor
from marina.core.views import Reply
from marina_router.services import cases
from testbed.fleet import eventually
from tests.yawl.calling import Service, failed, named, shares_a_fleet
from tests.yawl.examples import CHECKED, ORDER, ORDER_DATA

pytestmark = shares_a_fleet
CLERK = Actor("clerk", "person:7")


async def run(caller, command, actor=ENGINE):
    router = caller.fleet.router
    tenant = await router.tenant(caller.tenant.name)
    return (await cases.run(tenant, 1, actor, command, Reply)).reply


async def incidents(caller):
    return (await run(caller, commands.ReadCase())).incidents


async def test_an_item_that_a_person_has_started_is_open_to_exception_handling(caller):
    await caller.start(ORDER, ORDER_DATA)
    await run(caller, commands.StartItem(":Check"), CLERK)
    item = {"workItemID": "1.1:Check"}
    assert "someone else holds it" in await caller.call("ib", "checkin", data=CHECKED, **item)
    await caller.do("suspend", **item)
    await caller.do("unsuspendWorkItem", "ix", **item)
    await caller.do("restartWorkItem", "ix", **item)
    await caller.do("updateWorkItemData", "ix", data=CHECKED, **item)
    (held,) = (await run(caller, commands.ReadItems(".1:Check"))).items
    assert (held.holder, "<note>fine</note>" in held.data) == (CLERK.holder, True)
    await caller.do("completeWorkItem", "ix", **item)
    assert "<note>fine</note>" in await caller.do("getCaseData", caseID="1")
    await run(caller, commands.StartItem(":Ship"), CLERK)
    await caller.do("cancelWorkItem", "ix", workItemID="1.2:Ship")
    assert await caller.items("1") == {}


async def test_only_a_listening_service_checks_out_what_is_allocated_to_a_person(caller, service):
    await caller.register(service.url, "worklets", "our own")
    await caller.start(ORDER, ORDER_DATA)
    await run(caller, commands.AssignItem(":Check", CLERK.holder))
    caller.handle = await caller.connect("worklets", "our own")
    assert failed(await caller.call("ib", "checkout", workItemID="1:Check"))
    await caller.do("addInterfaceXListener", "ix", listenerURI=service.url.replace("/ib", "/ix"))
    await caller.finish("1:Check", CHECKED)


async def test_cancelling_leaves_an_item_that_is_not_executing_as_it_is(caller):
    async def cancel_in_vain(item, status):
        assert await caller.do("cancelWorkItem", "ix", workitemID=item) == "<success/>"
        assert failed(await caller.call("ix", "cancelWorkItem", workitemID=item, fail="true"))
        assert (await caller.items("1"))[item] == status

    await caller.start(ORDER, ORDER_DATA)
    await cancel_in_vain("1:Check", "Enabled")
    await caller.do("suspend", workItemID=await caller.check_out("1:Check"))
    await cancel_in_vain("1.1:Check", "Suspended")
    await cancel_in_vain("1:Check", "Is parent")


@pytest.mark.parametrize(
    ("action", "reading", "target"),
    [
        ("updateCaseData", "getCaseData", {"caseID": "1"}),
        ("updateWorkItemData", "getWorkItem", {"workItemID": "1.1:Check"}),
    ],
)
async def test_a_value_that_does_not_fit_is_an_incident_and_the_others_are_stored(
    caller, action, reading, target
):
    await caller.start(ORDER, ORDER_DATA)
    await caller.check_out("1:Check")
    data = "<Order><note>new</note><cost>12,5</cost></Order>"
    assert "The other values were stored" in await caller.call("ix", action, data=data, **target)
    assert "<note>new</note><cost>12</cost>" in await caller.do(reading, **target)
    (incident,) = await incidents(caller)
    assert action in incident.message
    assert "12,5" in incident.message
    await run(caller, commands.RetryIncident(incident.serial))
    assert await incidents(caller) == []

    assert "Nothing was stored" in await caller.call("ix", action, data="<Order>", **target)
    assert len(await incidents(caller)) == 1
    await caller.do("checkin", workItemID="1.1:Check", data=CHECKED)
    await caller.finish("1:Ship")
    assert await incidents(caller) == []


async def test_a_listener_that_throws_hears_each_event_once(caller, service):
    async def throw(form):
        service.forms.append(form)
        raise RuntimeError("a rule has failed")

    service.react = throw
    await caller.do("addInterfaceXListener", "ix", listenerURI=f"{service.url}?token=secret")
    await caller.start(ORDER, ORDER_DATA)
    await service.hears("1 1:Check")
    assert service.heard == ["0 1", "1 1:Check"]
    message = (await incidents(caller))[0].message
    assert f"{service.url} failed" in message
    assert "status 500" in message


async def test_a_listener_that_hangs_up_after_reading_hears_each_event_once(caller):
    heard = []

    async def hang_up(reader, writer):
        heard.append((await reader.readuntil(b"sequence=")).count(b"workItem="))
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/ix"
        await caller.do("addInterfaceXListener", "ix", listenerURI=url)
        await caller.start(ORDER, ORDER_DATA)
        await eventually(lambda: len(heard) >= 2)
    assert heard == [0, 1]


async def test_a_listener_that_cannot_have_acted_is_tried_again(caller, service):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url in (service.url, f"http://127.0.0.1:{closed.getsockname()[1]}/ix"):
            await caller.do("addInterfaceXListener", "ix", listenerURI=url)
        service.status = 503
        await caller.start(ORDER, ORDER_DATA)
        await eventually(lambda: service.calls > 1)
        service.status = 200
        async with Service.running(closed) as late:
            for listener in (service, late):
                await listener.hears("1 1:Check")
                assert listener.heard == ["0 1", "1 1:Check"]
    assert await incidents(caller) == []


async def test_a_task_without_resourcing_has_null_for_it(caller):
    await caller.upload(ORDER)
    assert await caller.do("getResourcingSpecs", taskID="Ship", **named("Order")) == "null"
