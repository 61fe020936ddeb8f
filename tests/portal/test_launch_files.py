"""The files of a launch form, when nobody learns whether the launch has happened."""

import pytest
from sqlalchemy import select, update

from marina.core.refusals import Cause, Refusal
from marina.store import attachments as stored
from marina.store.launch_files import SOME_LAUNCH
from marina.store.tables import attachments
from marina_router.services import cases
from testbed.models import model, net
from tests.crossing.permit import call
from tests.crossing.test_quotas import counted_exactly

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def launch_unanswered(town, monkeypatch, happens):
    record = await town.upload(
        model(net("Net", "start > A > end", inputs={"scan": "YDocumentType"}))
    )
    launch_as, numbers = cases.launch_as, []

    async def cut_off(tenant, number, *rest):
        numbers.append(number)
        if happens:
            await launch_as(tenant, number, *rest)
        raise Refusal(Cause.UNAVAILABLE, "No answer.")

    monkeypatch.setattr(cases, "launch_as", cut_off)
    admin = await town.admin()
    await admin.get(f"/launch/{record.id}")
    field = admin.page.xpath("string(//input[@type='file']/@name)")
    await admin.press("Launch", files={field: ("scan.pdf", b"private")})
    assert [number < 0 for number in await owners(town)] == [True]
    return numbers[0]


def owners(town):
    query = select(attachments.c.number).filter_by(tenant_id=town.added.id)
    return town.fleet.database.read(lambda c: c.scalars(query).all())


def change_files(town, **values):
    files = update(attachments).filter_by(tenant_id=town.added.id).values(values)
    return town.fleet.database.write(lambda c: c.execute(files).rowcount)


@pytest.mark.parametrize("by_an_older_version", [False, True])
async def test_they_are_erased_with_the_case(town, monkeypatch, by_an_older_version):
    case = await launch_unanswered(town, monkeypatch, happens=True)
    if by_an_older_version:
        await change_files(town, number=SOME_LAUNCH)
    await call(town, "POST", f"/cases/{case}/cancel")
    await call(town, "DELETE", f"/cases/{case}")
    assert await owners(town) == []


@pytest.mark.parametrize("happens", [False, True])
async def test_after_a_day_they_go_to_the_case_or_are_deleted(town, monkeypatch, happens):
    case, database = await launch_unanswered(town, monkeypatch, happens), town.fleet.database
    assert town.added.id not in await database.read(stored.tenants_with_unlaunched)
    await change_files(town, added_at=1)
    assert town.added.id in await database.read(stored.tenants_with_unlaunched)
    await database.write(stored.expire_unlaunched, town.added.id)
    assert await owners(town) == ([case] if happens else [])
    await counted_exactly(town.fleet, town.added.id)
