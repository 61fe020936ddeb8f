"""A reply that is made whole in a router's memory has a limit, whatever the tenant has stored."""

import pytest

from marina_router.yawl import exports
from testbed.fleet import eventually
from testbed.models import model, net, task
from tests.yawl.calling import shares_a_fleet

pytestmark = shares_a_fleet

NOTES = model(net("Net", "start > Read > end", task("Read", reads="n"), inputs={"n": "string"}))


@pytest.mark.parametrize(
    "action", ["getLiveItems", "exportAllCaseStates", "getCaseInstanceSummary"]
)
async def test_a_list_with_too_much_data_is_refused(caller, monkeypatch, action):
    monkeypatch.setattr("marina_router.routing.fan_out.MOST_BYTES", 250_000)
    specification = await caller.upload(NOTES)

    async def add_case():
        case = await caller.launch(specification, f"<Net><n>{'x' * 100_000}</n></Net>")
        await caller.check_out(f"{case}:Read")

    await add_case()
    await caller.do(action)
    await add_case()
    await add_case()
    assert "This list would hold more than" in await caller.call("ib", action)


async def test_a_refused_export_reads_no_further_cases(caller, monkeypatch):
    specification = await caller.upload(NOTES)
    for _ in range(20):
        await caller.launch(specification, f"<Net><n>{'x' * 100_000}</n></Net>")
    monkeypatch.setattr("marina_router.routing.fan_out.MOST_BYTES", 250_000)
    replies = caller.fleet.router.tenants.traffic[caller.tenant.id].shares.replies
    replies.limit, read, marking_of = 100_000, [], exports.marking_of

    async def noted(call, number):
        read.append(await marking_of(call, number))
        return read[-1]

    monkeypatch.setattr(exports, "marking_of", noted)
    assert "This list would hold more than" in await caller.call("ib", "exportAllCaseStates")
    await eventually(lambda: not replies.used and not replies.waiting)
    await caller.do("exportCaseState", caseID="1")
    assert 3 < len(read) < 10


async def test_a_small_import_cannot_make_a_huge_export(caller):
    await caller.start(NOTES, "<Net><n>x</n></Net>")
    exported = await caller.do("exportCaseState", caseID="1")

    async def export_of_copy(case, children):
        copy = exported.replace('id="1"', f'id="{case}"').replace("<id>1:", f"<id>{case}:")
        last = f'<children><identifier id="{case}.{children}"/>'
        await caller.do("importCases", xml=copy.replace("<children>", last))
        return await caller.call("ib", "exportCaseState", caseID=case)

    assert (await export_of_copy(2, 5000)).count('<identifier id="2.') == 5000
    assert "would list 999,999 instances" in await export_of_copy(3, 999_999)
