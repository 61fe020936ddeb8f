import asyncio

import pytest

from marina.core.commands import CancelCase, Launch
from marina.core.refusals import Refusal
from marina.core.views import Done
from marina.store.audit import list_audit_entries
from marina.store.erasure import case_tables, erase_cases
from marina_management import housekeeping, retention
from marina_management.context import ManagementContext
from marina_management.services import tenants, views
from marina_management.settings import ManagementSettings
from marina_router.delivery.dispatcher import event_senders
from marina_router.services import cases
from testbed.fleet import KEY, eventually
from testbed.models import model
from testbed.town import API
from tests.engine.driving import Recipient, TenantDriver
from tests.engine.test_failures import all_delivered
from tests.management.admin import TOKEN, administered, items, row_counts, until_no_jobs


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(housekeeping, "_CASES_AT_ONCE", 2)
    monkeypatch.setattr(retention, "_CASES_AT_ONCE", 2)
    monkeypatch.setattr(housekeeping, "_ROWS_AT_ONCE", 1)


@pytest.fixture
async def office(any_fleet):
    """One that does no housekeeping by itself."""
    office = ManagementContext(
        ManagementSettings(database_url=any_fleet.database_url, key=KEY, admin_token=TOKEN)
    )
    yield office
    await office.database.close()


async def test_a_removal_that_was_cut_off_ends_with_only_tombstones(any_fleet, office):
    Recipient(any_fleet).refuses = lambda delivery: True
    ede, venlo = [await TenantDriver.open(any_fleet, name) for name in ("ede", "venlo")]
    for desk in (ede, venlo):
        await desk.subscribe()
        for _ in range(5):
            await desk.launch()
    others = await row_counts(any_fleet, venlo.id)

    await tenants.remove(office, "test", "ede", "ede")
    with pytest.raises(Refusal, match="no such tenant"):
        await ede.launch()
    await office.database.write(erase_cases, ede.id, 0, 1)
    successor = await TenantDriver.open(any_fleet, "ede")
    assert await successor.launch() == 1

    async with administered(any_fleet) as admin:
        await until_no_jobs(admin)
        assert await row_counts(any_fleet, ede.id, derived=True) == {"admissions": 3}
        assert await row_counts(any_fleet, venlo.id) == others
        assert (await successor.view(1)).state == "running"

        async def engines_have_recounted():
            return sum(one["open_cases"] for one in await items(admin, "/engines")) == 6

        await eventually(engines_have_recounted)

    late_step = (
        "INSERT INTO steps (tenant_id, number, sequence, events, reply)"
        f" SELECT {ede.id}, 1, 1, head, head FROM cases LIMIT 1"
    )
    await venlo.sql(late_step)
    await housekeeping.resume_jobs(office)
    assert await row_counts(any_fleet, ede.id, derived=True) == {"admissions": 3}


async def test_retention_deletes_only_old_finished_cases_that_owe_nothing(any_fleet, office):
    ede = await TenantDriver.open(any_fleet, keep_finished_days=30)
    for_ever = await TenantDriver.open(any_fleet, "venlo")
    *old, recent, still_open = [await ede.launch() for _ in range(7)]
    for number in (*old, recent):
        await ede.count_to(number, -1)
    await for_ever.count_to(await for_ever.launch(), -1)

    async def is_slow(*_):
        await delivering.wait()

    delivering = asyncio.Event()
    event_senders(any_fleet.router)["service"] = is_slow
    await ede.subscribe()
    owing = await ede.launch()
    await ede.count_to(owing, -1)
    aged = "UPDATE cases SET ended_at = ended_at - {} WHERE ended_at > 0 AND number {} " + str(
        recent
    )
    await ede.sql(aged.format(31 * 86_400_000, "<>"))
    await ede.sql(aged.format(29 * 86_400_000, "="))

    await retention.apply_retention(office)

    kept = [(ede.id, recent), (ede.id, still_open), (ede.id, owing), (for_ever.id, 1)]
    for table in ("cases", "steps"):
        assert (
            await ede.sql(f"SELECT DISTINCT tenant_id, number FROM {table} ORDER BY 1, 2") == kept
        )
    with pytest.raises(Refusal, match="no case"):
        await ede.view(old[0])
    delivering.set()


async def test_a_dead_destination_holds_up_retention_for_a_week_at_most(any_fleet, office):
    ede = await TenantDriver.open(any_fleet, keep_finished_days=1)
    recipient = Recipient(any_fleet)
    recipient.refuses = lambda delivery: True
    destination = await ede.subscribe()
    old, recent = await ede.launch(), await ede.launch()
    for number, days in (old, 8), (recent, 6):
        await ede.count_to(number, -1)
        aged = f"ended_at = ended_at - {days * 86_400_000}"
        await ede.sql(f"UPDATE cases SET {aged} WHERE number = {number}")
    await eventually(lambda: office.database.read(views.failing_deliveries))

    await retention.apply_retention(office)

    assert await ede.sql("SELECT number FROM cases") == [(recent,)]
    (entry,) = await office.database.read(list_audit_entries, "tenant/ede", 0, 10)
    assert (entry.action, entry.details["cases"]) == ("events.drop", 1)

    async def tenant_is_told():
        return (await ede.tenant()).destinations[destination].dropped_cases == 1

    await eventually(tenant_is_told)
    recipient.refuses = lambda delivery: False
    await eventually(lambda: all_delivered(ede))
    assert {number for number, *_ in recipient.heard} == {recent}


def keeping(days):
    text = model("start > A > end", uri=f"Keep{days}")
    return text.replace('isRootNet="true"', f'isRootNet="true" keepDays="{days}"')


@pytest.mark.parametrize(("of_tenant", "erased"), [(None, [1]), (10, [1, 3])])
async def test_a_model_keeps_its_cases_shorter_or_longer_than_its_tenant(fleet, of_tenant, erased):
    ede = await TenantDriver.open(fleet, keep_finished_days=of_tenant)
    for document in (keeping(5), keeping(50), model("start > A > end")):
        record = await fleet.upload("ede", document)
        number = await cases.launch(await ede.tenant(), record.id, API, Launch())
        await cases.run(await ede.tenant(), number, API, CancelCase(), Done)
    await eventually(lambda: all_delivered(ede))
    await ede.sql(f"UPDATE cases SET ended_at = ended_at - {20 * 86_400_000}")
    office = ManagementContext(
        ManagementSettings(database_url=fleet.database_url, key=KEY, admin_token=TOKEN)
    )
    await retention.apply_retention(office)
    await office.database.close()
    records = await ede.sql("SELECT case_number, actor FROM erasures ORDER BY 1")
    assert records == [(number, "retention") for number in erased]
    assert len(await ede.sql("SELECT number FROM cases")) == 3 - len(erased)
    for days in ("0", "P30D"):
        with pytest.raises(Refusal, match="keepDays must be a whole number"):
            await fleet.upload("ede", keeping(days))


def test_the_rows_of_a_case_are_found_through_an_index_in_every_table():
    for table in case_tables():
        beginnings = [one.columns.keys()[:2] for one in (table.primary_key, *table.indexes)]
        assert ["tenant_id", "number"] in beginnings, table.name
